package frames

import "strings"

// IsAllocator reports whether a function allocates only on behalf of its caller, as make,
// append and the insides of a map do. A heap profile starts its stacks below these.
func IsAllocator(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "internal/runtime/")
}
