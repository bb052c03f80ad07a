package lockflow

import (
	"encoding/hex"
	"strings"
	"testing"
)

func TestIdleLoops(t *testing.T) {
	for _, c := range []struct {
		arch, loop, code string // the instructions, as they lie in memory
		idle             bool
	}{
		{"amd64", "for {}", "90 ebfd", true},
		{"amd64", "for !*done {}", "803800 74fb", true},
		{"amd64", "for atomic.LoadInt32(global) == 0 {}", "488b0500100000 8b00 85c0 74f3", true},
		{"amd64", "for p != nil { p = p.next }", "488b00 4885c0 75f8", false},
		{"amd64", "for i != 0 { i = next[i] }", "8b0488 85c0 75f9", false},
		{"amd64", "for a != b { a, b = b.next, a }", "488b0b 4889c3 4889c8 4839d8 75f2", false},
		{"amd64", "for i < n { i++ }", "48ffc0 4839d8 7cf8", false},
		{"amd64", "for { x *= y }", "f20f59c1 ebfa", false},
		{"amd64", "for { *p = n }", "488918 ebfb", false},
		{"amd64", "for { f() }", "e800100000 ebf9", false},
		{"arm64", "for {}", "1f2003d5 ffffff17", true},
		{"arm64", "for atomic.LoadInt32(p) != 1 {}", "01fcdf88 3f040071 c1ffff54", true},
		{"arm64", "for p != nil { p = p.next }", "000040f9 e0ffffb5", false},
		{"arm64", "for i < n { i++ }", "00040091 1f0001eb cbffff54", false},
		{"arm64", "for { *p = 0 }", "1f0000f9 ffffff17", false},
	} {
		var pc uintptr
		for in := range strings.FieldsSeq(c.code) {
			if got := loopsIn(c.arch, c.code).IsIdle(pc); got != c.idle {
				t.Errorf("%s on %s, at +%d: got %v", c.loop, c.arch, pc, got)
			}
			pc += uintptr(len(in) / 2)
		}
	}
}

func loopsIn(arch, instructions string) Loops {
	code, _ := hex.DecodeString(strings.ReplaceAll(instructions, " ", ""))
	return Loops{Arch: arch, Code: func(pc uintptr) []byte { return code[min(pc, uintptr(len(code))):] }, Polls: func(uintptr) bool { return false }}
}

// The sampler's tests have the loops that the compiler makes for the machine at hand.
func TestWorkBetweenSelectsOnARM64(t *testing.T) {
	const hasDefault, blocks, call, multiply = "e5031faa", "e50340b2", " 00010094", " 007c019b"
	for code, want := range map[string]bool{
		hasDefault + call + multiply + multiply + " fcffff17": true,
		blocks + call + multiply + multiply + " fcffff17":     false,
		hasDefault + call + " feffff17":                       false,
	} {
		if _, got := loopsIn("arm64", code).WorksBetween(8, SelectPoll); got != want {
			t.Errorf("%s: got %v", code, got)
		}
	}
}
