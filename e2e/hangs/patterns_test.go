//go:build linux

package hangs

import (
	"testing"
)

// told has what /diagnose must say of each scene that hangs. "…" stands for any text.
var told = map[string]string{
"opposite-orders":"", "generic-twice":"","read-twice":"","once":"","logger":"","broadcast":"","panic":"","early-return":"","spin":"","remap":"",
"consumer-gone":"","send-under-lock":"","wait-group":"","errgroup":"","cond":"","abandoned":"",
"idle":"","long-polls":"","busy-mutex":"","nats":"","bbolt":"",
}

func TestEachPatternIsToldFromItsRoot(t *testing.T) {
	each(t, told, func(t *testing.T, scene, want string) {
		says(t, start(t, fastBuild(), scene).mountAfter(12).ask("diagnose?seconds=4"), want)
	})
}
