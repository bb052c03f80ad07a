package nettrace

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// partSize is the least that an index tells apart, unless a sequence point comes sooner.
const partSize = 256 << 10

// Index says which parts of a file a range needs. The times in a block's header cannot: a
// record is stored when it ends and selected by its start, and its stack may be named by any
// block since the last sequence point. An index is made by one reading, and never stored.
type Index struct{ parts []part }

// part is a run of whole batches. A sequence point can only be its first block.
type part struct {
	// What a reader knows as the part begins.
	at       int64
	sum      uint32
	seq      seqCounter
	info     event.Info
	lastTime int64
	whole    bool

	first, last int64 // the least and the greatest When of its events
	latest      int64 // the greatest Time of its events
	always      bool  // it has a Lost or an End record, which no range leaves out
	attachments []*event.Schema

	metadata, tables, fileRows bool // what it declares; tables are stacks and labels
	forgets, forgetsMetadata   bool
}

// NewIndex reads a file through. Damage ends the index, and readers then meet it for themselves.
func NewIndex(ctx context.Context, src io.Reader) (*Index, error) {
	r, err := NewReader(src)
	if err != nil {
		return nil, err
	}
	x := &Index{}
	r.skipFields = true
	for afterBatch := false; r.err == nil; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		next := part{at: r.offset, sum: r.sum, seq: r.seq, info: r.info, lastTime: r.lastTime, whole: r.whole, first: math.MaxInt64, last: math.MinInt64}
		r.stop(r.nextBlock())
		if len(x.parts) == 0 || r.kind == blockSequencePoint || afterBatch && next.at-x.parts[len(x.parts)-1].at >= partSize {
			x.parts = append(x.parts, next)
		}
		x.parts[len(x.parts)-1].add(r)
		afterBatch = r.kind == blockEvents
	}
	if len(x.parts) == 0 {
		return nil, errors.New("the file ends within its header")
	}
	x.parts[len(x.parts)-1].always = true // it says how the file ends
	return x, nil
}

// add takes in the block that r has just read.
func (p *part) add(r *Reader) {
	switch r.kind {
	case blockMetadata:
		p.metadata = true
	case blockStacks, blockLabels:
		p.tables = true
	case blockSequencePoint:
		p.forgets, p.forgetsMetadata = true, len(r.types) == 0
	}
	for r.err == nil && r.rows.more() {
		isRecord, err := r.nextRow()
		switch r.stop(err); {
		case !isRecord:
			p.fileRows = p.fileRows || err == nil && r.rowType(r.header.metadata).fillsTables()
		case r.record.Schema.Bulk:
			if !slices.Contains(p.attachments, r.record.Schema) {
				p.attachments = append(p.attachments, r.record.Schema)
			}
		case !r.record.Schema.IsEvent():
			p.always = true
		default:
			p.first, p.last = min(p.first, r.record.When()), max(p.last, r.record.When())
			p.latest = max(p.latest, r.record.Time, p.last)
		}
	}
}

// hasEvents reports whether p may have an event that o asks for.
func (p *part) hasEvents(o *event.ReadOptions) bool {
	meets := func(span event.Range, end int64) bool {
		return (span.From == 0 || end >= span.From) && (span.To == 0 || p.first < span.To)
	}
	return p.first <= p.last && meets(o.Range, p.last) && meets(o.Focus, p.latest)
}

// hasAttachments reports whether p has a piece that o asks for.
func (p *part) hasAttachments(o *event.ReadOptions) bool {
	return o.Bulk && slices.ContainsFunc(p.attachments, func(s *event.Schema) bool { return o.NeedsBulk == nil || o.NeedsBulk(s) })
}

func (t *rowType) fillsTables() bool {
	return t.schema == frameSchema || t.schema == codeSchema || t.schema == mappingSchema
}

// depth is how much of a part is read.
type depth int

const (
	everything depth = iota
	allButEvents
	tablesAndFileRows
	tablesOnly
	metadataOnly
)

// visit is a part that a reader will read, up to the byte end.
type visit struct {
	*part
	end   int64
	depth depth
}

// plan returns the parts with records that o asks for, and those that declare what these refer to.
func (x *Index) plan(o *event.ReadOptions) (visits []visit) {
	end, needsTables, needsMetadata := int64(math.MaxInt64), false, false
	for i := range slices.Backward(x.parts) {
		p := &x.parts[i]
		switch {
		case p.always || p.hasEvents(o):
			visits, needsTables, needsMetadata = append(visits, visit{p, end, everything}), true, true
		case p.hasAttachments(o):
			visits, needsTables, needsMetadata = append(visits, visit{p, end, allButEvents}), true, true
		case needsTables && p.fileRows:
			visits = append(visits, visit{p, end, tablesAndFileRows})
		case needsTables && (p.tables || p.forgets):
			visits = append(visits, visit{p, end, tablesOnly})
		case needsMetadata && (p.metadata || p.forgetsMetadata):
			visits = append(visits, visit{p, end, metadataOnly})
		}
		end, needsTables, needsMetadata = p.at, needsTables && !p.forgets, needsMetadata && !p.forgetsMetadata
	}
	slices.Reverse(visits)
	return visits
}

// Narrow makes a new reader skip most of the events and attachments that o does not ask for.
// data is the file that both the reader and x were made from.
func (r *Reader) Narrow(x *Index, data io.ReaderAt, o event.ReadOptions) {
	r.data, r.visits, r.visit = data, x.plan(&o), visit{end: r.offset}
}

// seek goes on to the next part of the plan, if there is one and the present part is over.
func (r *Reader) seek() {
	if len(r.visits) == 0 || r.offset < r.visit.end {
		return
	}
	r.visit, r.visits = r.visits[0], r.visits[1:]
	p := r.visit.part
	if p.at != r.offset {
		r.src.Reset(io.NewSectionReader(r.data, p.at, math.MaxInt64-p.at))
	}
	r.offset, r.sum, r.seq, r.info, r.lastTime, r.whole = p.at, p.sum, p.seq, p.info, p.lastTime, p.whole
}

// reads reports whether a row of this type is of use at this depth.
func (d depth) reads(t *rowType) bool {
	return d == everything || t.fillsTables() || d == allButEvents && t.schema.Bulk
}

// skips reports whether a block of this kind is of no use at this depth.
func (d depth) skips(kind byte) bool {
	return d >= tablesOnly && kind == blockEvents || d == metadataOnly && (kind == blockStacks || kind == blockLabels)
}
