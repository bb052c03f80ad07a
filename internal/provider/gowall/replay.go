package gowall

import (
	"encoding/binary"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// ReplaySchema is the Sample event, as a [Replay] writes it.
var ReplaySchema = &event.Schema{
	Provider: "go.wall", Name: "Sample", Level: event.Informational, Role: event.RoleSample, Measure: event.MeasureWall,
	Fields: []event.Field{
		event.FieldOf("weight", event.KindDuration), event.FieldOf("state", event.KindString),
		event.FieldOf("goroutines", event.KindUint32), event.FieldOf("idle", event.KindBool),
	},
}

// Replay is the trace engine, for a trace that another process wrote. The zero value is ready.
type Replay struct{ follower *follower }

// Samples takes the next generation, and returns its samples.
func (r *Replay) Samples(g *gotrace.Generation) ([]event.Record, error) {
	if r.follower == nil || !r.follower.continuesWith(g) {
		r.follower = newFollower(nil, 0)
		r.follower.program = frames.Program{}
	}
	entries, err := r.follower.add(g)
	records := make([]event.Record, len(entries))
	for i, e := range entries {
		payload := event.AppendString(event.AppendUint64s(nil, uint64(e.Weight)), e.State)
		if payload = append(binary.LittleEndian.AppendUint32(payload, e.Goroutines), 0); e.Idle {
			payload[len(payload)-1] = 1
		}
		records[i] = event.Record{
			Schema: ReplaySchema, Payload: payload, Time: g.To, Start: g.From + (g.To-g.From)/2, Labels: e.labels, Stack: &event.Stack{Frames: e.frames},
		}
	}
	return records, err
}
