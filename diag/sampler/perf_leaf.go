//go:build linux && (amd64 || arm64)

package sampler

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

const (
	// maxPrologue is past the longest stack check, and the making of the frame after it.
	maxPrologue = 64

	opNop    = 0x90
	opPopBP  = 0x5d
	opReturn = 0xc3
)

// makeFrame is PUSHQ BP; MOVQ SP, BP.
var makeFrame = []byte{0x55, 0x48, 0x89, 0xe5}

// callerFinder finds the callers that the kernel's frame-pointer walk misses.
//
// Go gives a small leaf function no frame, and any function lacks one in its first and
// last instructions. The walk then starts from the caller's frame, and goes straight to
// the caller's caller. Worse, some assembly on amd64 computes in the frame pointer's
// register, and then the walk finds nothing at all.
type callerFinder struct {
	known knownPCs[codeAt]
}

// codeAt describes an address in the program.
type codeAt struct {
	isGo       bool // it is in a function that the runtime knows
	isAssembly bool // and that is assembly outside the runtime
	isRoot     bool // or it is where every goroutine's stack ends
	hasFrame   bool // the frame pointer is, or was, this function's own
	returnAt   int  // on amd64, the offset of the return address from the top of the stack
}

func (m *callerFinder) at(pc uintptr) codeAt { return m.known.ask(pc, describeCode) }

// endsInAssembly reports whether a walk got no further than assembly near the leaf.
func (m *callerFinder) endsInAssembly(stack []uintptr) bool {
	for i, pc := range stack {
		if c := m.at(pc - 1); !c.isAssembly {
			return i > 0 && !c.isGo
		}
	}
	return true
}

// unwind appends the callers of a leaf by the sizes of their frames, which are fixed.
func (m *callerFinder) unwind(stack []uintptr, copied stackCopy) []uintptr {
	c, top := m.at(stack[0]-1), 0
	for !c.isRoot {
		caller := copied.word(top + c.returnAt)
		top += c.returnAt + 8
		// At the return address itself the caller's frame is as it was during the call.
		if c = m.at(caller); !c.isGo || len(stack) == pipe.MaxFrames-1 {
			return append(stack, pipe.TruncatedPC)
		}
		stack = append(stack, caller)
	}
	return stack
}

// appendStack appends a sample's stack in the form that an event takes.
func (m *callerFinder) appendStack(stack []uintptr, s *perfSample) []uintptr {
	stack = append(stack, s.chain[0]+1)
	var caller uintptr
	if runtime.GOARCH == "arm64" {
		caller = callerInLink(s)
	} else if c := m.at(s.chain[0]); c.isGo && !c.hasFrame {
		caller = s.stack.word(c.returnAt)
	}
	if entryOf(caller) != 0 {
		stack = append(stack, caller)
	}
	return append(stack, s.chain[1:]...)
}

// entryOf returns the start of the Go function that holds pc, or 0.
func entryOf(pc uintptr) uintptr {
	if f := runtime.FuncForPC(pc); f != nil {
		return f.Entry()
	}
	return 0
}

// callerInLink returns the link register, unless the walk has found that address
// already, or it is only left over from a call that the leaf made.
func callerInLink(s *perfSample) uintptr {
	leaf := entryOf(s.chain[0])
	if leaf == 0 || entryOf(s.link) == leaf || len(s.chain) > 1 && s.chain[1] == s.link {
		return 0
	}
	return s.link
}

// describeCode goes by a function's instructions, since in a frame any word may be a
// return address left from before.
func describeCode(pc uintptr) codeAt {
	f := runtime.FuncForPC(pc)
	if f == nil {
		return codeAt{}
	}
	c := codeAt{isGo: true}
	if runtime.GOARCH != "amd64" {
		return c
	}
	file, _ := f.FileLine(pc)
	c.isAssembly = strings.HasSuffix(file, ".s") && frames.Package(f.Name()) != "runtime"
	c.isRoot = f.Name() == "runtime.goexit"

	entry, size := f.Entry(), uintptr(maxPrologue)
	for entryOf(entry+size-1) != entry {
		size--
	}
	prologue := code(entry, size)
	at := bytes.Index(prologue, makeFrame)
	switch push := entry + uintptr(at); {
	case at < 0, pc <= push, isReturn(pc):
	case pc == push+1:
		c.returnAt = 8
	case pc == push+uintptr(len(makeFrame)), code(pc, 1)[0] == opPopBP && isReturn(pc+1):
		c.hasFrame, c.returnAt = true, 8
	default:
		c.hasFrame, c.returnAt = true, 8+localsSize(prologue[at+len(makeFrame):])
	}
	return c
}

// localsSize decodes the instruction that follows makeFrame, if it lowers SP.
func localsSize(next []byte) int {
	switch {
	case bytes.HasPrefix(next, []byte{0x48, 0x83, 0xc4, 0x80}): // ADDQ $-128, SP
		return 128
	case len(next) >= 4 && bytes.HasPrefix(next, []byte{0x48, 0x83, 0xec}): // SUBQ $byte, SP
		return int(next[3])
	case len(next) >= 7 && bytes.HasPrefix(next, []byte{0x48, 0x81, 0xec}): // SUBQ $long, SP
		return int(binary.LittleEndian.Uint32(next[3:]))
	}
	return 0
}

// isReturn reports whether only a return is left at pc. The assembler puts a NOP
// before one that would end on a 32-byte boundary.
func isReturn(pc uintptr) bool {
	if code(pc, 1)[0] == opNop {
		pc++
	}
	return code(pc, 1)[0] == opReturn
}

// code returns the program's own instructions, which never move.
func code(pc, size uintptr) []byte { return unsafe.Slice((*byte)(unsafe.Add(nil, pc)), size) }
