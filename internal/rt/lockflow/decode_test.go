//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package lockflow

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unsafe"
)

//go:nocheckptr
func codeBetween(start, end uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, start)), end-start)
}

// An instruction of the wrong length would put the next ones where no branch leads.
func TestEveryBranchOfThisProgramLandsOnAnInstruction(t *testing.T) {
	branches := 0
	for entry, last := reflect.ValueOf(runtime.GC).Pointer(), reflect.ValueOf(codeBetween).Pointer(); entry < last; {
		fn, end := runtime.FuncForPC(entry), entry+16
		for runtime.FuncForPC(end).Entry() == entry {
			end += 16 // what functions are aligned to
		}
		if file, _ := fn.FileLine(entry); strings.HasSuffix(file, ".go") {
			f := &function{entry: entry, code: machines[runtime.GOARCH].decode(nil, codeBetween(entry, end), entry)}
			if f.code == nil {
				t.Fatalf("%s cannot be decoded", fn.Name())
			}
			for _, in := range f.code {
				if (in.op == opBranch || in.op == opJump) && f.has(in.target()) {
					if branches++; f.code[f.indexOf(in.target())].pc != in.target() {
						t.Fatalf("%s: the branch at +%#x leads into an instruction", fn.Name(), in.pc-entry)
					}
				}
			}
		}
		entry = end
	}
	if branches < 10_000 {
		t.Errorf("only %d branches were found", branches)
	}
}
