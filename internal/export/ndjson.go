package export

import (
	"io"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// writeNDJSON calls w.Write with whole lines only, so that a WebSocket can send
// each call as one message.
func writeNDJSON(w io.Writer, src event.Reader, o Options) error {
	out := output{w: w}
	e := newLineEncoder(src.Info(), o)
	return out.stream(src, func(r *event.Record) {
		if !r.Schema.Bulk {
			out.buf = e.append(out.buf, r)
		}
	})
}

// lineEncoder writes records as lines of JSON. Whatever repeats from one line to
// the next is rendered once and then copied.
type lineEncoder struct {
	program     frames.Program
	time, start clock
	last        *linePlan // events come in runs, and this spares them the map
	plans       memory.Cache[*event.Schema, *linePlan]
	stacks      memory.Cache[*event.Stack, string]
}

func newLineEncoder(info event.Info, o Options) *lineEncoder {
	e := lineEncoder{program: frames.For(info.Process)}
	e.plans.Account, e.stacks.Account = o.CacheMemory, o.CacheMemory
	return &e
}

// linePlan is what all lines of one schema share.
type linePlan struct {
	schema *event.Schema
	head   string // from after the time to the opening of the fields
	fields []jsonField
}

func (e *lineEncoder) append(b []byte, r *event.Record) []byte {
	if e.last == nil || e.last.schema != r.Schema {
		e.last = e.plan(r.Schema)
	}
	b = appendUint(append(b, `{"seq":`...), r.Seq)
	b = e.time.append(append(b, `,"time":`...), r.Time)
	d := event.NewDecoder(r.Payload)
	b = append(appendFields(append(b, e.last.head...), e.last.fields, &d), '}')
	if r.Activity != 0 {
		b = appendUint(append(b, `,"activity":`...), r.Activity)
	}
	if r.Ends && r.Parent != 0 {
		b = appendUint(append(b, `,"parent":`...), r.Parent)
	}
	if r.Start != 0 {
		b = e.start.append(append(b, `,"start":`...), r.Start)
	}
	if r.Ends {
		b = appendInt(append(b, `,"durationNs":`...), int64(r.Duration))
		if r.Failure != "" {
			b = appendString(append(b, `,"error":`...), r.Failure)
		}
	}
	if r.Cut {
		b = append(b, `,"cut":true`...)
	}
	if len(r.Labels) > 0 {
		b = appendLabels(append(b, `,"labels":`...), r.Labels)
	}
	if r.Stack != nil && len(r.Stack.Frames) > 0 {
		b = e.appendStack(b, r.Stack)
	}
	return append(b, '}', '\n')
}

func (e *lineEncoder) plan(s *event.Schema) *linePlan {
	if p := e.plans.Entries[s]; p != nil {
		return p
	}
	head := appendString([]byte(`,"provider":`), s.Provider)
	head = appendString(append(head, `,"event":`...), s.Name)
	if level := s.Level.String(); level != "" {
		head = appendString(append(head, `,"level":`...), level)
	}
	if s.Role != "" {
		head = appendString(append(head, `,"role":`...), s.Role)
	}
	if s.IsSample() {
		head = appendString(append(head, `,"measure":`...), s.Measure.Name)
		head = appendString(append(head, `,"unit":`...), s.Measure.Unit)
	}
	fields, size := planFields(s.Fields)
	p := &linePlan{schema: s, head: string(head) + `,"fields":{`, fields: fields}
	e.plans.Put(s, p, size+2*len(head))
	return p
}

func (e *lineEncoder) appendStack(b []byte, s *event.Stack) []byte {
	if text, ok := e.stacks.Entries[s]; ok {
		return append(b, text...)
	}
	from := len(b)
	b = append(b, `,"stack":[`...)
	for _, f := range s.Frames {
		b = appendString(append(b, `{"func":`...), f.Func)
		b = appendString(append(b, `,"file":`...), f.File)
		b = appendInt(append(b, `,"line":`...), int64(f.Line))
		if e.program.Owner(f) == frames.User {
			b = append(b, `,"user":true`...)
		} else if frames.IsMeansOfWaiting(f.Func) {
			b = append(b, `,"waits":true`...)
		}
		b = append(b, '}', ',')
	}
	b[len(b)-1] = ']'
	e.stacks.Put(s, string(b[from:]), len(b)-from+s.Size())
	return b
}
