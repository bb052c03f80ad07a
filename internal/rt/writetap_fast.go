//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"io"
	"runtime"
	"sync"
	"unsafe"
)

// A writer that leads to a logger finds a line's source by counting frames, so a tap must add none.
// Tracebacks leave out a function that is marked as a wrapper, but only assembly can bear that mark,
// and a method cannot be written in assembly. So the tap gets a method table of our own making.

// writerTable and writerWords are the runtime's layout of an io.Writer.
type (
	writerTable struct {
		rest  [3]uintptr //nolint:unused // the two types and a hash, which are only copied
		write uintptr
	}
	writerWords struct {
		table *writerTable
		value unsafe.Pointer
	}
)

func wordsOf(w *io.Writer) *writerWords { return (*writerWords)(unsafe.Pointer(w)) }

// framelessTable is a variable because the collector does not follow a pointer to a method table.
var framelessTable writerTable

// framelessWrite is called as a Write method is, with its arguments in registers. It calls beforeWrite,
// whose results are then in the registers that the next Write wants them in, and calls that.
func framelessWrite() //nolint:unused // framelessWriteAddress refers to it
func framelessWriteAddress() uintptr

var beforeWrite = func(t *WriteTap, data []byte) (receiver unsafe.Pointer, same []byte, write uintptr) { //nolint:unused // framelessWrite calls it
	t.See(data)
	next := wordsOf(&t.Next)
	return next.value, data, next.table.write
}

// Frameless returns t as a writer that runtime.Caller and its like do not see, or nil if that does not work.
func (t *WriteTap) Frameless() io.Writer {
	if !framelessWorks() {
		return nil
	}
	return t.frameless()
}

func (t *WriteTap) frameless() io.Writer {
	w := io.Writer(t)
	wordsOf(&w).table = &framelessTable
	return w
}

var framelessWorks = sync.OnceValue(func() bool {
	var direct, tapped depthProbe
	tap := &WriteTap{See: func([]byte) {}, Next: &tapped}
	plain := io.Writer(tap)
	framelessTable = *wordsOf(&plain).table
	if runtime.FuncForPC(framelessTable.write) == nil {
		return false
	}
	framelessTable.write = framelessWriteAddress()
	return writeProbe(&direct) && writeProbe(tap.frameless()) && direct == tapped
})

//go:noinline
func writeProbe(w io.Writer) bool {
	n, err := w.Write(make([]byte, 3))
	return n == 3 && err == io.ErrShortWrite //nolint:errorlint // the very value must come back
}

// depthProbe is a writer that notes how many frames it is called under.
type depthProbe int

func (d *depthProbe) Write(data []byte) (int, error) {
	for _, _, _, ok := runtime.Caller(0); ok; _, _, _, ok = runtime.Caller(int(*d)) {
		*d++
	}
	return len(data), io.ErrShortWrite
}
