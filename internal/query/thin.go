package query

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// What [Thin] keeps of each event type in a step.
const (
	keptFirst   = 3 // whatever they are, so that ordinary events are seen too
	keptSlowest = 3 // of the activities that come after those
	keptFailed  = 1
)

// maxThinnedBytes ends a step early, which bounds the memory of a recording with
// very many event types.
const maxThinnedBytes = 128 << 10

// Thin returns an outline of src, whose size depends on its span and not on how busy
// it was. Of each event type in each step of time it gives the first few, the slowest
// few and a failure. The samples of a step become one, with no stack, that weighs as
// much as all of them that were not idle. Lost and End always pass.
func Thin(src event.Reader, step time.Duration) event.Reader {
	return &thinner{Reader: src, step: func(int64) int64 { return int64(step) }, first: keptFirst, upTo: math.MaxUint64, types: map[*event.Schema]*keptRecords{}}
}

type thinner struct {
	event.Reader
	step  func(at int64) int64 // the length of the step that begins then
	first int                  // how many of a type's first events are kept in a step
	upTo  uint64               // later records pass as they are
	// keepsAll, if set, says which events are not thinned.
	keepsAll func(*event.Record) bool

	// The present step.
	ends  int64
	types map[*event.Schema]*keptRecords
	bytes int

	ready []*event.Record // of steps that are over, in order
	err   error           // follows them
}

// keptRecords is what a step holds of one event type.
type keptRecords struct{ first, slowest, failed []*event.Record }

func (t *thinner) Next() (*event.Record, error) {
	for len(t.ready) == 0 {
		if err := t.err; err != nil {
			t.err = nil
			return nil, err
		}
		r, err := t.Reader.Next()
		switch {
		case errors.Is(err, event.ErrIdle):
			return nil, err
		case err == nil && r.Seq > t.upTo && len(t.types) == 0:
			return r, nil
		case err != nil:
			t.endStep()
			t.err = err
		case !r.Schema.IsEvent() || r.Seq > t.upTo:
			t.endStep()
			t.ready = append(t.ready, copyOf(r))
		default:
			if r.Time >= t.ends || t.bytes > maxThinnedBytes {
				t.endStep()
				step := t.step(r.Time)
				t.ends = r.Time - r.Time%step + step
			}
			t.add(r)
		}
	}
	r := t.ready[0]
	t.ready = t.ready[1:]
	return r, nil
}

func (t *thinner) add(r *event.Record) {
	kept := t.types[r.Schema]
	if kept == nil {
		kept = &keptRecords{}
		t.types[r.Schema] = kept
	}
	switch {
	case r.Schema.IsSample():
		t.addSample(kept, r)
	case t.keepsAll != nil && t.keepsAll(r), len(kept.first) < t.first:
		kept.first = append(kept.first, t.keep(r))
	case !r.Ends:
	case len(kept.failed) < keptFailed && (r.Failure != "" || r.Work().Status >= 500):
		kept.failed = append(kept.failed, t.keep(r))
	case len(kept.slowest) < keptSlowest:
		kept.slowest = append(kept.slowest, t.keep(r))
	default:
		quickest := slices.MinFunc(kept.slowest, func(a, b *event.Record) int { return cmp.Compare(a.Duration, b.Duration) })
		if r.Duration > quickest.Duration {
			t.bytes -= sizeOf(quickest)
			*quickest = *t.keep(r)
		}
	}
}

func (t *thinner) addSample(kept *keptRecords, r *event.Record) {
	switch {
	case isIdle(r):
	case len(kept.first) == 0:
		sum := t.keep(r)
		sum.Stack, sum.Labels, sum.Activity, sum.Start = nil, nil, 0, 0
		kept.first = append(kept.first, sum)
	case len(kept.first[0].Payload) >= 8: // a damaged file may hold less
		sum := kept.first[0]
		binary.LittleEndian.PutUint64(sum.Payload, uint64(sum.Weight()+r.Weight()))
	}
}

// isIdle reports whether a sample is of goroutines that only waited for work.
func isIdle(r *event.Record) bool {
	d := event.NewDecoder(r.Payload)
	for i := range r.Schema.Fields {
		f := &r.Schema.Fields[i]
		if f.Name == "idle" && f.Kind == event.KindBool {
			return d.Uint(f.Kind) != 0
		}
		d.Skip(&f.Type)
	}
	return false
}

func (t *thinner) keep(r *event.Record) *event.Record {
	t.bytes += sizeOf(r)
	return copyOf(r)
}

func sizeOf(r *event.Record) int {
	const recordBytes = 160
	return recordBytes + len(r.Payload) + len(r.Failure)
}

func copyOf(r *event.Record) *event.Record {
	c := *r
	c.Payload = slices.Clone(r.Payload)
	return &c
}

func (t *thinner) endStep() {
	for _, kept := range t.types {
		t.ready = append(append(append(t.ready, kept.first...), kept.slowest...), kept.failed...)
	}
	slices.SortFunc(t.ready, func(a, b *event.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	clear(t.types)
	t.bytes = 0
}
