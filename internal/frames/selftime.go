package frames

import "strings"

// IsAllocator reports whether a function allocates only on behalf of its caller, as make,
// append and the insides of a map do. A heap profile starts its stacks below these.
func IsAllocator(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "internal/runtime/")
}

// IsMeansOfWaiting reports whether a function waits only on behalf of its caller, as the
// runtime, locks, sleeps and system calls do. Wall-clock time in these is the caller's own.
func IsMeansOfWaiting(function string) bool {
	return IsRuntime(function) || function == "time.Sleep" || strings.HasPrefix(function, "syscall.")
}
