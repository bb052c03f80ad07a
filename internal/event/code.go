package event

// Code says where a frame's machine code is. pprof needs that to disassemble a function
// or to name one written in C, and the compiler to optimize by a profile.
type Code struct {
	Address uint64   // within the instruction; 0 for a frame that is not code
	Mapping *Mapping // nil if it is not known
	// StartLine is the line of the func keyword.
	StartLine int
	// Symbol is the linker's name for the function, where that is not Frame.Func: a
	// generic function's holds its type arguments.
	Symbol string
}

// Mapping is a part of a file that the process runs code from. It never changes.
type Mapping struct {
	Start, Limit uint64 // addresses
	Offset       uint64 // of Start in the file
	File         string
	BuildID      string
	Main         bool // the file is the program itself, not a library
}

// Size is about the most bytes that a reference to the stack keeps alive.
func (s *Stack) Size() (size int) {
	if s == nil {
		return 0
	}
	for _, f := range s.Frames {
		size += 48 + len(f.Func) + len(f.File)
	}
	for _, c := range s.Code {
		size += 40 + len(c.Symbol)
	}
	return size
}
