package query

import "github.com/diagpipe/diagpipe/internal/event"

// Filter returns the records of src that lie in r and meet where, which may be
// nil. Lost, End and the pieces of attachments always pass, so a filtered reader
// still knows what it cannot have seen.
func Filter(src event.Reader, r event.Range, where *Condition) event.Reader {
	if where == nil && r == (event.Range{}) {
		return src
	}
	f := &filter{src: src, span: r}
	if where != nil { // a copy, so that one condition may serve many readers
		f.where = &Condition{event: where.event, field: where.field, op: where.op, value: where.value}
	}
	return f
}

// WithoutSamples returns the records of src that are not samples.
func WithoutSamples(src event.Reader) event.Reader { return &filter{src: src, noSamples: true} }

type filter struct {
	src       event.Reader
	span      event.Range
	where     *Condition
	noSamples bool

	unflushed bool // a record has passed since the last ErrIdle
	skipped   int
}

// maxSkipped is how many records go by before a rare match is flushed. Under a
// flood the source itself may never be idle.
const maxSkipped = 1 << 15

func (f *filter) Next() (*event.Record, error) {
	for {
		r, err := f.src.Next()
		if err != nil {
			f.unflushed, f.skipped = false, 0
			return nil, err
		}
		if !r.Schema.IsEvent() || f.keeps(r) {
			f.unflushed = true
			return r, nil
		}
		if f.skipped++; f.unflushed && f.skipped >= maxSkipped {
			f.unflushed, f.skipped = false, 0
			return nil, event.ErrIdle
		}
	}
}

func (f *filter) keeps(r *event.Record) bool {
	return f.span.Contains(r.When()) && (!f.noSamples || !r.Schema.IsSample()) && (f.where == nil || f.where.Match(r))
}

// Info narrows the recording's span to the range.
func (f *filter) Info() event.Info {
	info := f.src.Info()
	info.Start = max(info.Start, f.span.From)
	if f.span.To != 0 && info.End != 0 {
		info.End = min(info.End, f.span.To)
	}
	if info.End != 0 {
		info.Start = min(info.Start, info.End)
	}
	return info
}
