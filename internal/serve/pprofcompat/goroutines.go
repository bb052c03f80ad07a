package pprofcompat

import (
	"bytes"
	"fmt"
	"io"
	"runtime"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/memory/offheap"
)

// The most text that runtime/pprof gives of all goroutines, and the least worth giving.
const mostStackText, leastStackText = 64 << 20, 256 << 10

// writeStacks lists the goroutines as a panic does, or as many as there is room for. runtime/pprof
// would double its buffer until the text fits, and stop the program anew for each try.
func writeStacks(w io.Writer, account *memory.Account) error {
	size := mostStackText
	for !account.Reserve(int64(size)) {
		if size = size / 4 * 3; size < leastStackText {
			return fault.Limit.Errorf("the goroutines cannot be listed: %s", account.Limit().Shortage())
		}
	}
	block := offheap.Alloc(size)
	defer block.Free()
	text := block.Bytes[:runtime.Stack(block.Bytes, true)]
	account.Release(int64(size - len(text)))
	if len(text) < size {
		return writeCopies(w, text)
	}
	text = text[:bytes.LastIndex(text, []byte("\n\n"))+1]
	why := "the list ends at 64MiB"
	if size < mostStackText {
		why = account.Limit().Shortage()
	}
	if err := writeCopies(w, text); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nThese are %d of %d goroutines: %s.\n", bytes.Count(text, []byte("\n\n"))+1, runtime.NumGoroutine(), why)
	return err
}

// writeCopies writes text through a buffer on the heap. An HTTP/2 connection may still be
// reading what it was given after Write has failed, and by then text is unmapped.
func writeCopies(w io.Writer, text []byte) error {
	_, err := io.Copy(w, struct{ io.Reader }{bytes.NewReader(text)})
	return err
}
