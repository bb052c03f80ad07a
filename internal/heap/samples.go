package heap

import (
	"encoding/binary"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Samples gives the tree as the samples of a profile, in which a stack is a path from a root.
// The weight is what is retained there, or how much that grew. Call done when it has been read.
func (r *Report) Samples(process event.Process, notes []event.Note) (samples event.Reader, done func()) {
	schema := &event.Schema{
		Provider: "heap", Name: "Path", Level: event.Informational, Role: event.RoleSample,
		Measure: event.Measure{Name: "retained", Unit: "bytes"},
		Fields:  []event.Field{{Name: "weight", Type: event.Type{Kind: event.KindInt64}}, {Name: "objects", Type: event.Type{Kind: event.KindInt64}}},
	}
	if r.Seconds > 0 {
		schema.Measure.Name = "growth"
	}
	now := time.Now().UnixNano()
	info := event.Info{Process: process, Start: now - int64(r.Seconds*1e9), End: now, Notes: notes}
	frameOf := map[*node]event.Frame{}
	return event.ReadSeq(info, func(yield func(*event.Record) bool) {
		for n := range r.nodes {
			if len(n.children) > 0 {
				frameOf[n] = event.Frame{Func: n.label()}
			}
			own := n.weight
			for _, child := range n.children {
				own -= child.weight
			}
			if own <= 0 {
				continue
			}
			stack := &event.Stack{Frames: []event.Frame{{Func: n.label()}}}
			for up := n.parent; up != nil; up = up.parent {
				stack.Frames = append(stack.Frames, frameOf[up])
			}
			payload := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(own)), uint64(n.Objects))
			if !yield(&event.Record{Schema: schema, Time: now, Payload: payload, Stack: stack}) {
				return
			}
		}
	})
}
