//go:build linux && (amd64 || arm64)

package sampler

import (
	"bytes"
	"runtime"
	"unsafe"
)

const (
	maxKnownAddresses = 1 << 14
	// maxPrologue is past the longest stack check that comes before a frame is made.
	maxPrologue = 48
	noWord      = -1

	opNop    = 0x90
	opReturn = 0xc3
)

// makeFrame is PUSHQ BP; MOVQ SP, BP.
var makeFrame = []byte{0x55, 0x48, 0x89, 0xe5}

// callerFinder puts back the caller that a frame-pointer walk skips. Go gives a small
// leaf function no frame, and any function lacks one in its first and last
// instructions. The walk then starts from the caller's frame, and goes straight to
// the caller's caller.
type callerFinder struct {
	words map[uintptr]int8 // returnWord, by interrupted address
}

// appendStack appends a sample's stack in the form that an event takes.
func (m *callerFinder) appendStack(stack []uintptr, s *perfSample) []uintptr {
	stack = append(stack, s.chain[0]+1)
	var caller uintptr
	if runtime.GOARCH == "arm64" {
		caller = callerInLink(s)
	} else {
		caller = m.callerOnStack(s)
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

func (m *callerFinder) callerOnStack(s *perfSample) uintptr {
	pc := s.chain[0]
	word, known := m.words[pc]
	if !known {
		if m.words == nil || len(m.words) >= maxKnownAddresses {
			m.words = map[uintptr]int8{}
		}
		word = returnWord(pc)
		m.words[pc] = word
	}
	if word == noWord {
		return 0
	}
	return s.top[word]
}

// returnWord says which word from the top of an amd64 stack is the return address
// at pc, or noWord if the function has its frame there. It goes by the function's
// code, since in a frame the top word may be any return address left from before.
func returnWord(pc uintptr) int8 {
	entry := entryOf(pc)
	if entry == 0 {
		return noWord
	}
	size := uintptr(maxPrologue)
	for entryOf(entry+size-1) != entry {
		size--
	}
	at := bytes.Index(code(entry, size), makeFrame)
	switch push := entry + uintptr(at); {
	case at < 0, pc <= push, isReturn(pc):
		return 0
	case pc == push+1:
		return 1
	}
	return noWord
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
