package nettrace

import (
	"bytes"
	"cmp"
	"io"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Skim returns what [Reader.Info] would at the end of a file of size bytes, without reading
// its records: it steps from block to block, and decodes only the last. So it takes
// milliseconds for a gigabyte, and does not notice damage within a block. next is the byte
// at which a second recording begins, as when files are joined, or else 0.
func Skim(data io.ReaderAt, size int64) (info event.Info, next int64, err error) {
	r, err := NewReader(io.NewSectionReader(data, 0, size))
	if err != nil {
		return info, 0, err
	}
	r.skipSums = true // a sum covers blocks that are stepped over
	load := func(at int64) bool {
		r.src.Reset(io.NewSectionReader(data, at, size-at))
		return r.nextBlock() == nil
	}
	var lastEvents, lastTime int64
	var head [4 + eventHeaderSize]byte
	for at, whole := r.offset, r.err == nil; whole; {
		n, _ := data.ReadAt(head[:], at) // the last block is shorter than head
		kind, end := head[3], at+4+int64(le.Uint32(head[:])&maxBlockSize)
		switch {
		case n < 4 || end > size:
			whole = false
		case kind == blockEnd:
			if whole = false; bytes.HasPrefix(head[4:n], []byte(magic)) {
				next = end
			}
		case kind == blockEvents && n == len(head):
			lastEvents, lastTime = at, int64(le.Uint64(head[4+12:]))
		case kind == blockMetadata || kind == blockSequencePoint:
			whole = load(at)
		}
		at = end
	}
	if lastEvents != 0 && load(lastEvents) {
		for r.rows.more() && !r.rows.bad {
			_, _ = r.nextRow() // a record may name a stack that was stepped over
		}
	}
	if !r.whole || r.info.End == 0 {
		r.info.End = cmp.Or(r.lastTime, lastTime) // rows for dotnet-trace may run on past the last record
	}
	return r.info, next, nil
}
