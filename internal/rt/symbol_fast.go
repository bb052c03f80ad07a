//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

// StartLine returns the line on which a frame's function begins.
//
//go:linkname StartLine runtime/pprof.runtime_FrameStartLine
func StartLine(f *runtime.Frame) int

// Symbol returns the linker's name for a frame's function. That of a generic function
// holds its type arguments, where f.Function has "[...]".
//
//go:linkname Symbol runtime/pprof.runtime_FrameSymbolName
func Symbol(f *runtime.Frame) string

// LearnSymbol does nothing, since [Symbol] can ask the runtime.
func LearnSymbol(uintptr, string) {}
