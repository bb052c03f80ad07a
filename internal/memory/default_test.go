package memory

import (
	"runtime/debug"
	"testing"
)

func TestDefaultLimitFollowsGOMEMLIMIT(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(200 << 20))
	if got := DefaultLimit(); got != 20<<20 {
		t.Errorf("under a GOMEMLIMIT of 200 MiB the limit is %d", got)
	}
}
