package nettrace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Reader gives the records of a file. It is an [event.Reader].
//
// A file that stops short, as after a crash, gives the records of every whole
// block, then io.EOF and a [Reader.Warning]. A damaged one gives the records
// before the damage, then an error.
type Reader struct {
	src *bufio.Reader
	err error // what Next returns from now on

	block    []byte
	kind     byte  // of the block; blockEnd if it could not be read
	blockAt  int64 // where the block begins in the file
	offset   int64 // how much was read
	sum      uint32
	skipSums bool // lets the fuzzer past the checksums

	skipFields bool // for an index: a record may come without its payload

	rows    scanner // what is left of the event block
	header  rowHeader
	size    uint64
	seq     seqCounter
	decoder payloadDecoder
	record  event.Record
	readTables
	memory memory.Meter

	// These are set by Narrow.
	data   io.ReaderAt
	visit  visit
	visits []visit

	pairs    map[string]string // of the trace block
	info     event.Info
	lastTime int64 // of the last record
	whole    bool  // the writer has said that no record follows
	warning  string
}

// NewReader reads the header of a file. A file that is not a recording of
// diagpipe's, or needs a later release, gets an error of kind fault.Invalid.
func NewReader(src io.Reader) (*Reader, error) {
	r := &Reader{src: bufio.NewReader(src), readTables: newReadTables()}
	if err := r.readHeader(); err != nil {
		if r.stop(err); !errors.Is(r.err, io.EOF) {
			return nil, r.err
		}
	}
	return r, nil
}

// Charge charges the reader's tables to account as they grow. They cannot do with less,
// so a refusal ends the reading with an error of kind fault.Limit.
func (r *Reader) Charge(account *memory.Account) { r.memory.Account = account }

// Info describes the recording. Its End and Notes are final once Next has returned io.EOF.
func (r *Reader) Info() event.Info { return r.info }

// Tag returns a tag that was given to [WriteWith], or "".
func (r *Reader) Tag(key string) string { return r.pairs[tagPrefix+key] }

// Warning says, once Next has returned io.EOF, that the file was cut short. It is
// "" for a whole file. The same sentence is the last of the notes.
func (r *Reader) Warning() string { return r.warning }

// Next returns the next record, which is valid until the next call.
func (r *Reader) Next() (*event.Record, error) {
	for r.err == nil {
		if !r.rows.more() {
			r.stop(r.nextBlock())
			continue
		}
		isRecord, err := r.nextRow()
		if isRecord {
			return &r.record, nil
		}
		r.stop(err)
	}
	return nil, r.err
}

// stop ends the reading if there is an error. The end of the input is none, but
// before the writer's last word it earns a warning.
func (r *Reader) stop(err error) {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		r.err = err
		return
	}
	r.err = io.EOF
	if r.whole && !errors.Is(err, io.ErrUnexpectedEOF) {
		return
	}
	r.warning = fmt.Sprintf("The file was cut short after %d bytes, so the end of the recording may be missing.", r.offset)
	r.info.Notes = append(slices.Clip(r.info.Notes), event.Note{Topic: event.TopicCutShort, Text: r.warning})
	if !r.whole {
		r.info.End = r.lastTime
	}
}

func (r *Reader) damaged(what string) error {
	return fault.Invalid.Errorf("the recording is damaged in the block at byte %d: %s; copy it again from where it was made, "+
		"or keep its first %d bytes to read what comes before", r.blockAt, what, r.blockAt)
}

// read fills r.block with n bytes. It grows as they come, so that a false
// length costs no memory.
func (r *Reader) read(n int) error {
	r.block = r.block[:0]
	for len(r.block) < n {
		have := len(r.block)
		want := min(n, max(cap(r.block), 2*have, 4096))
		r.block = slices.Grow(r.block, want-have)[:want]
		got, err := io.ReadFull(r.src, r.block[have:])
		r.offset += int64(got)
		if err != nil {
			r.block = r.block[:have+got]
			if errors.Is(err, io.EOF) {
				return io.ErrUnexpectedEOF
			}
			return err
		}
	}
	return nil
}

// readBlock reads a block into r.block, and checks the sum if it ends with one.
func (r *Reader) readBlock() (kind byte, err error) {
	r.blockAt = r.offset
	if err := r.read(4); err != nil {
		return 0, err
	}
	r.sum = checksum(r.sum, r.block)
	kind = r.block[3]
	if err := r.read(int(le.Uint32(r.block) & maxBlockSize)); err != nil {
		return 0, err
	}
	if kind != blockEvents {
		r.sum = checksum(r.sum, r.block)
		return kind, nil
	}
	at := len(r.block) - checksumSize
	if at < 0 || checksum(r.sum, r.block[:at]) != le.Uint32(r.block[at:]) && !r.skipSums {
		return 0, r.damaged("its checksum does not match")
	}
	r.sum = 0
	return kind, nil
}

func (r *Reader) readHeader() error {
	const size = len(magic) + 12
	err := r.read(size)
	head := r.block
	if n := min(len(head), len(magic)); string(head[:n]) != magic[:n] {
		return fault.Invalid.Errorf("this is not a NetTrace file%s; record one with format=nettrace or diagpipe collect", resembles(head))
	}
	if err != nil {
		return err
	}
	r.sum = checksum(0, head)
	switch reserved, major := le.Uint32(head[8:]), le.Uint32(head[12:]); {
	case reserved != 0 || major < majorVersion:
		return fault.Invalid.Errorf("this is a NetTrace file older than version %d, which diagpipe did not write; open it with dotnet-trace or PerfView", majorVersion)
	case major > majorVersion:
		return fault.Invalid.Errorf("this is NetTrace version %d, and this release reads version %d; use a newer diagpipe", major, majorVersion)
	}

	kind, err := r.readBlock()
	if err != nil {
		return err
	}
	s := scanner{rest: r.block}
	s.take(16 + 8 + 8 + 4) // the clock and the address size, which the layout fixes
	pairs := parsePairs(&s, s.fixed(4))
	if kind != blockTrace || s.bad {
		return r.damaged("it is not the trace block that a file begins with")
	}
	layout, ours := pairs[layoutKey]
	switch version, err := strconv.Atoi(layout); {
	case !ours:
		return fault.Invalid.Errorf("this NetTrace file was not written by diagpipe; open it with dotnet-trace or PerfView")
	case err != nil || version < 1:
		return r.damaged("it has no valid layout version")
	case version > layoutVersion:
		return fault.Invalid.Errorf("this recording has layout version %d, and this release reads up to %d; use a newer diagpipe", version, layoutVersion)
	}
	r.pairs, r.info = pairs, parseInfo(pairs)
	return nil
}

// resembles names the kinds of file that people pass by mistake.
func resembles(head []byte) string {
	for _, known := range [...]struct{ prefix, name string }{
		{"\x1f\x8b", "gzip data, such as a pprof profile"},
		{"go 1.", "a Go execution trace"},
		{"{", "JSON, such as an event stream or a server's error"},
		{"<", "a web page"},
	} {
		if bytes.HasPrefix(head, []byte(known.prefix)) {
			return " (it looks like " + known.name + ")"
		}
	}
	return ""
}

func (r *Reader) nextBlock() error {
	r.seek()
	kind, err := r.readBlock()
	if r.kind = kind; err != nil || r.visit.depth.skips(kind) {
		return err
	}
	s := scanner{rest: r.block}
	switch kind {
	case blockEnd:
		// Zeros read as this block too, and a power cut can leave those. Only r.whole
		// tells the two apart.
		if s.more() {
			return r.damaged("it ends the file but is not empty")
		}
		return io.EOF
	case blockEvents:
		size, flags := s.fixed(2), s.fixed(2)
		if s.take(size - 4); size < eventHeaderSize || flags&compressedRows == 0 {
			s.fail()
		}
		r.rows, r.header, r.size = s, rowHeader{}, 0
	case blockMetadata:
		r.readMetadata(&s)
	case blockStacks:
		r.readStacks(&s)
	case blockLabels:
		r.readLabels(&s)
	case blockSequencePoint:
		s.take(8)
		r.forget(s.fixed(4)&forgetMetadata != 0)
		r.seq = seqCounter{}
	}
	r.memory.Used = int(r.cost+r.metadataCost) + cap(r.block)
	switch {
	case r.overfull():
		return r.damaged("its tables are larger than any writer makes them")
	case s.bad:
		return r.damaged("its content does not fit its kind")
	case !r.memory.Within(math.MaxInt):
		return fault.Limit.Errorf("the server's memory limit has no room to read this recording; " +
			"try again later, or download it whole and use diagpipe convert")
	}
	return nil
}

// nextRow reads a row. If that is a record, it is in r.record.
func (r *Reader) nextRow() (isRecord bool, err error) {
	s, h := &r.rows, &r.header
	flags := s.rest[0]
	s.rest = s.rest[1:]
	if flags&rowMetadata != 0 {
		h.metadata = s.uvarint()
	}
	if flags&rowSequence != 0 {
		s.uvarint() // NetTrace's numbering, which tells nothing that Lost records do not
		s.uvarint() // the capture thread
		s.uvarint() // the processor
	}
	if flags&rowThread != 0 {
		h.thread = s.uvarint()
	}
	if flags&rowStack != 0 {
		h.stack = s.uvarint()
	}
	h.time += int64(s.uvarint())
	if flags&rowLabels != 0 {
		h.labels = s.uvarint()
	}
	if flags&rowSize != 0 {
		r.size = s.uvarint()
	}
	payload := scanner{rest: s.take(r.size)}
	t := r.rowType(h.metadata)
	switch {
	case s.bad:
		return false, r.damaged("a row runs past its end")
	case t == nil:
		return false, r.damaged("a row has a type that was never declared")
	case t.role == "", !r.visit.depth.reads(t):
		return false, nil
	}

	var fields []byte
	if !r.skipFields || t.extras != 0 || t.role == roleFile { // extras lie behind the fields
		fields = r.decoder.decode(t.plan, &payload)
	}
	r.record = event.Record{Schema: t.schema, Payload: fields, Time: h.time, Seq: r.seq.implied(t.schema)}
	if t.extras != 0 {
		t.extras.decode(&payload, &r.record)
	}
	if payload.bad {
		return false, r.damaged("a row is shorter than its fields")
	}
	if r.decoder.spelled > maxSpelled {
		return false, r.damaged("a row stands for more text than any event has")
	}
	if t.role == roleFile {
		return false, r.fileRow(t.schema, scanner{rest: fields})
	}
	r.lastTime = h.time
	if h.stack != 0 || h.labels != 0 {
		if !r.resolve(&r.record, h) {
			return false, r.damaged("a row has a stack or labels that were never declared, or are larger than any writer makes them")
		}
	}
	r.seq.saw(&r.record)
	return true, nil
}

func (r *Reader) fileRow(schema *event.Schema, s scanner) error {
	switch schema {
	case frameSchema:
		r.readFrame(&s)
	case codeSchema:
		r.readCode(&s)
	case mappingSchema:
		r.readMapping(&s)
	case infoSchema:
		r.whole = s.fixed(1) != 0
		r.info = parseInfo(parsePairs(&s, s.uvarint()))
	}
	if s.bad || r.overfull() {
		return r.damaged("a row about the file makes no sense")
	}
	return nil
}
