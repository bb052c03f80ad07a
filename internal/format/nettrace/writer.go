package nettrace

import (
	"encoding/binary"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Write writes all of src to dst as a NetTrace file. Whenever src is idle, it
// writes out what it holds and calls dst's Flush() error method, if there is one.
//
// If src fails, the records so far are written but the file is not closed, so
// that its readers will know that it is not whole.
func Write(dst io.Writer, src event.Reader) error { return WriteWith(dst, src, Options{}) }

// Options are what a server adds to [Write].
type Options struct {
	// Tags go in the file's header, for [Reader.Tag] to give back.
	Tags map[string]string
	// Memory, if set, is asked before the tables grow. After a no they are emptied
	// sooner, which makes the file longer and loses nothing.
	Memory *memory.Account
}

// WriteWith is Write with options.
func WriteWith(dst io.Writer, src event.Reader, o Options) error {
	w := newWriter(dst)
	w.tags, w.cost.Account = o.Tags, o.Memory
	begin := func(first *event.Record) {
		if !w.begun {
			w.begin(src.Info(), first)
		}
	}
	idle := func() error {
		begin(nil)
		w.idle(src.Info())
		return w.err
	}
	for r, err := range event.Follow(src, idle) {
		if begin(r); err != nil {
			w.flush()
			return err
		}
		if w.record(r); w.err != nil {
			return w.err
		}
	}
	begin(nil)
	w.end(src.Info())
	return w.err
}

// writer turns records into rows.
type writer struct {
	blockWriter
	tables
	tags   map[string]string
	begun  bool
	pid    uint64
	seq    seqCounter
	player player

	toldNotes []event.Note // the source's notes, as last written
	ownNotes  []event.Note // what this file could not hold

	payload []byte // scratch
}

func newWriter(dst io.Writer) *writer {
	return &writer{blockWriter: blockWriter{dst: dst}, tables: newTables()}
}

// begin gathers the file's header. first is the first record, if there is one yet.
func (w *writer) begin(info event.Info, first *event.Record) {
	w.begun, w.toldNotes = true, slices.Clone(info.Notes)
	start := info.Start
	if first != nil && (start == 0 || first.Time < start) {
		start = first.Time
	}
	// Ticks are Unix nanoseconds. They are tied to a date at a whole millisecond,
	// which lies before every row: TraceEvent ignores a sample at time zero.
	sync := time.Unix(0, max(start, 1)-1).Truncate(time.Millisecond).UTC()
	w.now = sync.UnixNano()

	var b []byte
	for _, part := range [...]int{
		sync.Year(), int(sync.Month()), int(sync.Weekday()), sync.Day(),
		sync.Hour(), sync.Minute(), sync.Second(), sync.Nanosecond() / 1e6,
	} {
		b = le.AppendUint16(b, uint16(part))
	}
	b = le.AppendUint64(le.AppendUint64(b, uint64(w.now)), uint64(time.Second))
	pairs := append([]pair{{layoutKey, strconv.Itoa(layoutVersion)}}, infoPairs(info)...)
	for _, key := range slices.Sorted(maps.Keys(w.tags)) {
		pairs = append(pairs, pair{tagPrefix + key, w.tags[key]})
	}
	b = le.AppendUint32(le.AppendUint32(b, addressSize), uint32(len(pairs)))
	for _, p := range pairs {
		b = appendPair(b, p.key, p.value)
	}
	w.out = append(w.out, magic...)
	w.out = le.AppendUint32(le.AppendUint32(le.AppendUint32(w.out, 0), majorVersion), 0)
	w.out = appendBlock(w.out, blockTrace, nil, b)

	w.introduce(info.Process)
}

func (w *writer) record(r *event.Record) {
	if len(w.player.lanes) > 0 {
		w.play(r.Time)
	}
	w.makeRoom()
	t := w.schemaEntry(r.Schema)
	x := extrasOf(r, w.seq.implied(r.Schema))
	if t.schema != r.Schema {
		x |= extraCut
	}
	w.seq.saw(r)

	h := rowHeader{metadata: w.metadataID(t, x), thread: captureThread, time: r.Time}
	var stack *stackEntry
	if r.Stack != nil {
		stack = w.stackEntry(r.Stack, r.Time)
		h.stack = stack.id
	}
	if len(r.Labels) > 0 {
		h.labels = w.labelsID(r.Labels)
	}
	if r.Schema == event.LostSchema {
		// Other readers learn of a loss from a gap in NetTrace's own numbering.
		count, _ := r.Lost()
		w.skipped = uint32(min(count, math.MaxInt32))
	}
	w.payload = t.plan.encode(w.payload[:0], &scanner{rest: r.Payload})
	if x != 0 {
		w.payload = x.encode(w.payload, r)
	}
	w.row(h, w.payload)
	if t.sample && stack != nil {
		w.enqueue(r, stack.addresses)
	}
}

// fileRow adds a row about the file.
func (w *writer) fileRow(s *event.Schema, at int64, payload []byte) {
	t := w.schemaEntry(s)
	w.payload = t.plan.encode(w.payload[:0], &scanner{rest: payload})
	w.row(rowHeader{metadata: w.metadataID(t, 0), thread: captureThread, time: at}, w.payload)
}

// makeRoom keeps the batch and the tables within their bounds. It may void the
// numbers of table entries, so it comes before a row looks any up.
func (w *writer) makeRoom() {
	switch {
	case !w.fit():
		w.flush()
		w.sequencePoint(w.forget())
		w.seq = seqCounter{}
	case w.gathered() >= batchSize:
		w.flush()
	}
}

func (w *writer) flush() {
	if len(w.rows) > 0 {
		var placeholder [checksumSize]byte
		w.fileRow(checksumSchema, w.now, placeholder[:])
		w.writeBatch()
	}
}

func (w *writer) idle(info event.Info) {
	if !slices.Equal(info.Notes, w.toldNotes) {
		w.describe(info, false)
	}
	w.flush()
	if f, ok := w.dst.(interface{ Flush() error }); ok && w.err == nil {
		w.err = f.Flush()
	}
}

func (w *writer) describe(info event.Info, last bool) {
	w.toldNotes = slices.Clone(info.Notes)
	info.Notes = slices.Concat(info.Notes, w.ownNotes)
	pairs := infoPairs(info)
	b := binary.AppendUvarint(appendBool(nil, last), uint64(len(pairs)))
	for _, p := range pairs {
		b = appendPair(b, p.key, p.value)
	}
	w.fileRow(infoSchema, w.now, b)
}

func (w *writer) end(info event.Info) {
	w.playOut()
	w.describe(info, true)
	w.flush()
	w.out = appendBlock(w.out, blockEnd, nil, nil)
	w.writeOut()
}
