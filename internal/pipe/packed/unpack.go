package packed

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Unpacker turns packed events into records. It remembers the stacks and label
// sets that it has seen, within a bound. One goroutine uses it at a time.
type Unpacker struct {
	// Epoch is the Unix time, in nanoseconds, at which rt.Now was 0.
	Epoch int64

	schemas                 []*event.Schema
	walked, sampled, stacks memo[*event.Stack]
	labels                  memo[[]event.Label]
}

// Unpack fills out, but for its Seq, from one whole event. The payload is part of rec.
func (u *Unpacker) Unpack(rec []byte, out *event.Record) {
	id := int(le.Uint16(rec[2:]))
	if id > len(u.schemas) {
		u.schemas = registered()
	}
	flags := rec[4]
	*out = event.Record{}
	out.Schema, out.Time, out.Payload = u.schemas[id-1], Time(rec)+u.Epoch, rec[HeaderSize:]
	if flags == 0 {
		return
	}

	d := event.NewDecoder(out.Payload)
	if flags&hasActivity != 0 {
		out.Activity = d.Uint(event.KindUint64)
	}
	if flags&hasStart != 0 {
		out.Start = d.Int(event.KindInt64) + u.Epoch
	}
	if flags&hasEnd != 0 {
		out.Ends = true
		out.Parent = d.Uint(event.KindUint64)
		out.Duration = time.Duration(d.Int(event.KindDuration))
		out.Failure = string(d.Bytes())
	}
	if flags&hasLabels != 0 {
		out.Labels = u.labels.get(d.Bytes(), unpackLabels)
	}
	if flags&isWalked != 0 {
		out.Stack = u.walked.get(d.Bytes(), unpackWalkedStack)
	} else if flags&hasStack != 0 && out.Schema.IsSample() {
		out.Stack = u.sampled.get(d.Bytes(), unpackSampledStack)
	} else if flags&hasStack != 0 {
		out.Stack = u.stacks.get(d.Bytes(), unpackStack)
	}
	out.Cut = flags&isCut != 0
	out.Payload = d.Rest()
}

func unpackLabels(b []byte) []event.Label {
	var labels []event.Label
	for d := event.NewDecoder(b); len(d.Rest()) > 0; {
		labels = append(labels, event.Label{Key: string(d.Bytes()), Value: string(d.Bytes())})
	}
	return labels
}

// memo caches what byte strings decode to. It starts afresh when its keys pass
// memoBytes; a decoded stack takes ten to twenty times the size of its key.
type memo[V any] struct {
	values map[string]V
	bytes  int
}

const memoBytes = 256 << 10

func (m *memo[V]) get(key []byte, decode func([]byte) V) V {
	v, ok := m.values[string(key)]
	if !ok {
		if m.values == nil || m.bytes > memoBytes {
			m.values, m.bytes = map[string]V{}, 0
		}
		v = decode(key)
		m.values[string(key)] = v
		m.bytes += len(key) + 16
	}
	return v
}
