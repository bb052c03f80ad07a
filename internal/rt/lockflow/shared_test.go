package lockflow

import (
	"runtime"
	"testing"
)

// countingProgram has one function, which is too long to read.
type countingProgram struct{ reads int }

func (*countingProgram) Function(uintptr) (string, uintptr) { return "main.f", 0x1000 }
func (*countingProgram) Word(uintptr) uintptr               { return 0 }

func (p *countingProgram) Code(buffer []byte, _ uintptr, _ int) []byte {
	p.reads++
	return buffer
}

func TestASiteIsReadOnceWhileAnyAnalyzerLives(t *testing.T) {
	runtime.GC()
	program := new(countingProgram)
	first := New(program, "amd64", 0x1000)
	site := first.At(0x1005)
	runtime.GC()
	if New(program, "amd64", 0x1000).At(0x1005) != site || program.reads != 1 {
		t.Errorf("two analyzers read the code %d times", program.reads)
	}
	for pc := range uintptr(3 * maxSharedSites) {
		first.At(0x2000 + pc)
	}
	if n := len(first.shared.sites); n > maxSharedSites {
		t.Errorf("%d sites are shared", n)
	}
	runtime.GC()
	if inUse.shared.Value() != nil {
		t.Error("the sites outlive the last analyzer")
	}
}
