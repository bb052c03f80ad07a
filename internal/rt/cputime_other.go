//go:build !unix && !windows

package rt

import "time"

// CPUTime returns how long the process has run on a CPU, or -1 where that is not known.
func CPUTime() (user, system time.Duration) { return -1, -1 }
