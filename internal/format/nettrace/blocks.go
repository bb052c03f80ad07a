package nettrace

import (
	"encoding/binary"
	"io"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// batchSize is how much is gathered before it is written. It is also about the
// most that a cut takes from a file beyond the missing bytes.
const batchSize = 64 << 10

// captureThread writes every row. With more than one, TraceEvent miscounts losses.
const captureThread = 1

// blockWriter gathers rows and the table entries that they need, and writes
// them as a batch: a block for each table with news, then the event block.
type blockWriter struct {
	dst io.Writer
	err error // the first; nothing is written after it
	out []byte

	threads, metadata []byte
	stacks, labels    numbered

	rows     []byte
	previous rowHeader // in this block
	size     int       // of the previous payload in this block
	first    int64     // the time of this block's first row
	now      int64     // the time of the last row
	sequence uint32    // NetTrace's number for the last row
	skipped  uint32    // numbers to leave out before the next
}

// numbered is a table whose entries are numbered by their order, from 1.
type numbered struct {
	entries []byte // not yet written
	pending uint32 // how many those are
	last    uint32
}

// next numbers the entry that was just appended.
func (t *numbered) next() uint64 {
	t.pending++
	t.last++
	return uint64(t.last)
}

func (t *numbered) drain(out []byte, kind byte) []byte {
	if t.pending == 0 {
		return out
	}
	var head [8]byte
	le.PutUint32(head[:], t.last-t.pending+1)
	le.PutUint32(head[4:], t.pending)
	out = appendBlock(out, kind, head[:], t.entries)
	t.entries, t.pending = t.entries[:0], 0
	return out
}

func (w *blockWriter) gathered() int {
	return len(w.rows) + len(w.metadata) + len(w.stacks.entries) + len(w.labels.entries)
}

// row adds a row, leaving out of its header what the row before has said.
func (w *blockWriter) row(h rowHeader, payload []byte) {
	b := append(w.rows, 0)
	at, flags := len(w.rows), byte(0)
	if h.metadata != w.previous.metadata {
		flags |= rowMetadata
		b = binary.AppendUvarint(b, h.metadata)
	}
	if at == 0 || w.skipped != 0 {
		jump := w.skipped
		if at == 0 {
			jump += w.sequence
			w.first = h.time
			// This lets a live reader hand on all that came before. TraceEvent would
			// put the row ahead of others of the same time.
			if h.time > w.now {
				flags |= rowSorted
			}
		}
		flags |= rowSequence
		b = append(binary.AppendUvarint(b, uint64(jump)), captureThread, 0)
	}
	if h.thread != w.previous.thread {
		flags |= rowThread
		b = binary.AppendUvarint(b, h.thread)
	}
	if h.stack != w.previous.stack {
		flags |= rowStack
		b = binary.AppendUvarint(b, h.stack)
	}
	b = binary.AppendUvarint(b, uint64(h.time-w.previous.time))
	if h.labels != w.previous.labels {
		flags |= rowLabels
		b = binary.AppendUvarint(b, h.labels)
	}
	if len(payload) != w.size {
		flags |= rowSize
		b = binary.AppendUvarint(b, uint64(len(payload)))
	}
	b[at] = flags
	w.rows = append(b, payload...)
	w.previous, w.size, w.now = h, len(payload), h.time
	w.sequence += w.skipped + 1
	w.skipped = 0
}

// writeBatch writes all that is gathered. The last row must be a checksum.
func (w *blockWriter) writeBatch() {
	if w.gathered() > maxBlockSize-eventHeaderSize && w.err == nil {
		w.err = fault.TooLarge.Errorf("one record needs %d bytes, more than a NetTrace block holds; use the ndjson format", w.gathered())
	}
	if len(w.threads) > 0 {
		w.out = appendBlock(w.out, blockThreads, nil, w.threads)
	}
	if len(w.metadata) > 0 {
		w.out = appendBlock(w.out, blockMetadata, []byte{0, 0}, w.metadata)
	}
	w.out = w.labels.drain(w.stacks.drain(w.out, blockStacks), blockLabels)

	var head [eventHeaderSize]byte
	le.PutUint16(head[:], eventHeaderSize)
	le.PutUint16(head[2:], compressedRows)
	le.PutUint64(head[4:], uint64(w.first))
	le.PutUint64(head[12:], uint64(w.now))
	w.out = appendBlock(w.out, blockEvents, head[:], w.rows)
	at := len(w.out) - checksumSize
	le.PutUint32(w.out[at:], checksum(0, w.out[:at]))

	w.threads, w.metadata, w.rows = w.threads[:0], w.metadata[:0], w.rows[:0]
	w.previous, w.size = rowHeader{}, 0
	w.writeOut()
}

func (w *blockWriter) writeOut() {
	if w.err == nil {
		_, w.err = w.dst.Write(w.out)
	}
	w.out = w.out[:0]
}

// sequencePoint tells readers to empty their tables. It must follow a batch,
// and goes out with the next.
func (w *blockWriter) sequencePoint(flags uint32) {
	b := le.AppendUint32(le.AppendUint64(nil, uint64(w.now)), flags)
	b = append(le.AppendUint32(b, 1), captureThread)
	w.out = appendBlock(w.out, blockSequencePoint, nil, binary.AppendUvarint(b, uint64(w.sequence)))
	w.stacks.last, w.labels.last = 0, 0
}
