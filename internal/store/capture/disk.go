package capture

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/diagpipe/diagpipe/internal/parse"
)

// The host may need the same disk, so we stop short of filling it: by a twentieth
// of its size, up to maxReserve.
const maxReserve = 64 << 20

var errDiskFull = errors.New("no space left on the disk")

// Sparing returns a writer that writes to a file for as long as that leaves the reserve free.
func Sparing(file *os.File) io.Writer { return &sparingWriter{file} }

type sparingWriter struct{ file *os.File }

func (w *sparingWriter) Write(b []byte) (int, error) {
	if free, size, ok := diskSpace(w.file); ok {
		if reserve := min(size/20, maxReserve); free < reserve+int64(len(b)) {
			return 0, fmt.Errorf("%w (%s is free, and %s is kept for the program itself)", errDiskFull, parse.FormatSize(free), parse.FormatSize(reserve))
		}
	}
	return w.file.Write(b)
}
