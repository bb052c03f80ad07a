package gotrace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"
)

// The releases of Go that changed how a generation is framed. Otherwise each format since
// that of Go 1.22 has only added types of event.
const (
	firstWithClocks = 25
	firstWithEnds   = 26
)

// maxBatch is the largest batch, with its head.
const maxBatch = 64<<10 + 64

// File cuts a trace file of Go 1.22 or later into generations, each framed as the current
// release would. So a recording holds one format, whichever release was traced.
type File struct {
	r       *bufio.Reader
	release int
	data    []byte
}

// NewFile returns the reader of a file whose header names Go 1.release.
func NewFile(r io.Reader, release int) *File {
	f := &File{r: bufio.NewReaderSize(r, 4*maxBatch), release: release}
	_, _ = f.r.Discard(HeaderSize) // Next finds a file that is shorter
	return f
}

// Next returns the next generation, whose Data is valid until the next call. From and To are not
// set. If the release wrote no clocks, the generation says that it began at the Unix time given.
//
// The error is io.ErrUnexpectedEOF if the file ends first. Where releases wrote no mark at the end
// of a generation, its strings stand for that, since they come last.
func (f *File) Next(began int64) (*Generation, error) {
	f.data = append(f.data[:0], currentHeader...)
	var number, frequency uint64
	first, hasStrings := uint64(math.MaxUint64), false
	for {
		next, err := f.r.Peek(maxBatch)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(next) > 0 && next[0] == evEndOfGeneration {
			_, _ = f.r.Discard(1) // it is in the buffer
			break
		}
		b, rest, err := cutBatch(next)
		if f.release < firstWithEnds && (err == nil && number != 0 || hasStrings) && b.generation != number {
			break
		} else if err != nil && len(next) < maxBatch {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		whole := next[:len(next)-len(rest)]
		number, first, hasStrings = b.generation, min(first, b.time), hasStrings || b.holds(evStrings)
		if b.holds(evFrequency) {
			frequency, _ = binary.Uvarint(b.body[1:])
		} else {
			f.data = append(f.data, whole...)
		}
		_, _ = f.r.Discard(len(whole))
	}
	if f.release < firstWithClocks {
		const second = uint64(time.Second)
		clocks := appendEvent([]byte{evSync}, evFrequency, frequency)
		clocks = appendEvent(clocks, evClockSnapshot, 0, uint64(began), uint64(began)/second, uint64(began)%second)
		f.data = append(appendEvent(f.data, evBatch, number, noThread, first, uint64(len(clocks))), clocks...)
	}
	f.data = append(f.data, evEndOfGeneration)
	return &Generation{Number: number, Data: f.data}, nil
}

// IsOver reports whether all of the file has been read.
func (f *File) IsOver() bool {
	next, _ := f.r.Peek(1)
	return len(next) == 0
}

// IsCut reports whether the next generation, which could not be read, is so because the file ends in it.
func (f *File) IsCut() bool {
	if _, err := f.Next(0); err != nil || f.release >= firstWithEnds {
		return errors.Is(err, io.ErrUnexpectedEOF)
	}
	_, err := f.Next(0)
	return errors.Is(err, io.ErrUnexpectedEOF)
}

func (b *batch) holds(kind byte) bool { return !b.experimental && len(b.body) > 0 && b.body[0] == kind }

func appendEvent(b []byte, kind byte, values ...uint64) []byte {
	b = append(b, kind)
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}
