//go:build race

package rt

import "runtime"

// Race reports whether the race detector is built in.
const Race = true

// RaceDisable hides the goroutine's synchronisation from the race detector until
// [RaceEnable]. Our locks and atomics would otherwise order the host's
// goroutines, and so hide the host's own races.
func RaceDisable() { runtime.RaceDisable() }

// RaceEnable undoes one RaceDisable.
func RaceEnable() { runtime.RaceEnable() }

// CopyUnseen is copy, but the race detector does not see it. The built-in is
// instrumented even inside a norace function.
//
//go:norace
func CopyUnseen(dst, src []byte) {
	for i := 0; i < len(src) && i < len(dst); i++ {
		dst[i] = src[i]
	}
}
