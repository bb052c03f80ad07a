package sampler

import "golang.org/x/sys/unix"

// cpuTimersAreFatal reports whether RLIMIT_RTTIME is 0. The kernel compares a thread's
// real-time CPU time with it whenever one of that thread's CPU timers fires, even for an
// ordinary thread, whose 0 has then reached the limit.
func cpuTimersAreFatal() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_RTTIME, &limit) == nil && limit.Cur == 0
}
