package diaghttp

import (
	"reflect"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis/heap"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/provider/gowall"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func TestSchemasKeepTheirReleasedNames(t *testing.T) {
	s := newSchemas()
	for _, c := range []struct {
		value any
		want  string
	}{
		{heap.Memory{}, "HeapMemory"}, // first, so that it could take the name of the next
		{memory.Usage{}, "Memory"},
		{session.Status{}, "RecordingStatus"},
		{gowall.Status{}, "WallStatus"},
	} {
		if got := s.declare(reflect.TypeOf(c.value)); got != c.want {
			t.Errorf("%T is named %s, want %s", c.value, got, c.want)
		}
	}
}
