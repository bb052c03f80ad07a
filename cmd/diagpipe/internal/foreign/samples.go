package foreign

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// AddProfile adds a profile of any kind.
func (r *Recording) AddProfile(p *Profile) {
	if slices.ContainsFunc(p.Sample, func(s *profile.Sample) bool { return slices.Min(s.Value) < 0 }) {
		r.Note("file difference", "The profile is the difference of two. What shrank is left out.")
	}
	only := slices.Values([]*Profile{p})
	switch {
	case p.column("goroutine") >= 0:
		r.AddCounts(only)
	case p.column("inuse_space") >= 0 || p.column("alloc_space") >= 0:
		if p.DurationNanos == 0 && p.column("alloc_space") >= 0 {
			r.Note("go.heap "+event.AspectEngine, "Allocated memory is all since the process began. Live memory is as the last complete collection left it.")
		}
		r.addHeap(only, true)
	default:
		r.addSpread(p)
	}
}

// The samples of a profile that has a duration are spread over some moments of it. That
// makes about maxSpread records at most, or one for each sample.
const (
	maxMoments = 128
	maxSpread  = 1 << 20
	longest    = int64(365 * 24 * time.Hour)
)

func (p *Profile) duration() int64 { return min(max(p.DurationNanos, 0), longest) }

// addSpread adds a profile whose samples add up, such as one of CPU time.
func (r *Recording) addSpread(p *Profile) {
	weights := p.column(p.DefaultSampleType)
	if weights < 0 {
		weights = len(p.SampleType) - 1
	}
	kind, schema := p.SampleType[weights], cpuSchema
	switch measure := (event.Measure{Name: kind.Type, Unit: kind.Unit}); {
	case measure == event.MeasureCPU:
	case kind.Unit == event.MeasureCPU.Unit:
		if schema = waitSchema; kind.Type == "delay" {
			r.Note("go.wall delay", "This is only time spent waiting. A block profile gives it to the line that waited, and a mutex profile to the line that unlocked.")
		}
	default:
		schema = sampleSchema("pprof", "Sample", measure, integer("weight"), objects)
	}
	r.take(schema)
	moments := int64(1)
	if p.duration() > 0 {
		moments = int64(min(max(maxSpread/(len(p.Sample)+1), 1), maxMoments))
		r.Note(schema.Provider+" "+event.AspectEngine, "A profile does not say when each sample was taken, so they are spread evenly over its time.")
	}
	counts := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Unit == "count" })
	r.add(func(yield func(*event.Record, error) bool) {
		r.cover(p.At.UnixNano(), p.At.UnixNano()+p.duration())
		stacks, labels := make([]*event.Stack, len(p.Sample)), make([][]event.Label, len(p.Sample))
		for moment := range moments {
			at := p.At.UnixNano() + p.duration()/max(moments-1, 1)*moment
			for i, s := range p.Sample {
				// Each sample begins its round of the moments at another, so that rare ones do not gather.
				turn, count, weight := (moment+int64(i))%moments, max(value(s, counts), 1), value(s, weights)
				n := count / moments
				if rest := count % moments; (turn+1)*rest/moments > turn*rest/moments {
					n++
				}
				share := weight / count * n
				if turn == moments-1 { // which always has one
					share += weight % count
				}
				if n == 0 || weight == 0 {
					continue
				}
				if stacks[i] == nil {
					stacks[i], labels[i] = p.stack(s), labelsOf(s)
				}
				if !yield(&event.Record{Schema: schema, Time: at, Payload: payload(share, n), Stack: stacks[i], Labels: labels[i]}, nil) {
					return
				}
			}
		}
	})
}

// place is a stack and its labels, through a series of profiles.
type place struct {
	id     int64
	stack  *event.Stack
	labels []event.Label
	// now is the sum of its samples in the last profile, and before that in the one before.
	now, before [4]int64
}

// places finds the same places in one profile after another.
type places struct {
	all   []*place
	byKey map[string]*place
}

// add takes the next profile, of which it adds up some columns.
func (ps *places) add(p *Profile, columns ...string) {
	if ps.byKey == nil {
		ps.byKey = map[string]*place{}
	}
	for _, at := range ps.all {
		at.before, at.now = at.now, [4]int64{}
	}
	for _, s := range p.Sample {
		stack, labels := p.stack(s), labelsOf(s)
		var key strings.Builder
		for _, f := range stack.Frames {
			fmt.Fprintf(&key, "%s:%d ", f.Func, f.Line)
		}
		fmt.Fprintf(&key, "%q", labels)
		at := ps.byKey[key.String()]
		if at == nil {
			at = &place{id: int64(len(ps.all) + 1), stack: stack, labels: labels}
			ps.all, ps.byKey[key.String()] = append(ps.all, at), at
		}
		for i, name := range columns {
			at.now[i] += value(s, p.column(name))
		}
	}
}

// Growth adds up the live bytes that the program's own stacks have gained since an earlier heap profile.
func (p *Profile) Growth(earlier *Profile) (total int64) {
	var seen places
	var program frames.Program
	seen.add(earlier, "inuse_space")
	seen.add(p, "inuse_space")
	for _, at := range seen.all {
		if at.now[0] > at.before[0] && !program.Housekeeping(at.stack.Frames) {
			total += at.now[0] - at.before[0]
		}
	}
	return total
}

// AddCounts adds profiles of one process's goroutines, oldest first.
func (r *Recording) AddCounts(all iter.Seq[*Profile]) {
	r.take(countSchema)
	r.add(func(yield func(*event.Record, error) bool) {
		var seen places
		for p := range all {
			seen.add(p, "goroutine")
			// A place that has just emptied needs a 0 to replace its last count.
			sites := slices.DeleteFunc(slices.Clone(seen.all), func(at *place) bool { return at.now[0] == 0 && at.before[0] == 0 })
			for _, at := range sites {
				count := payload(at.now[0], at.id, int64(len(sites)))
				if !yield(&event.Record{Schema: countSchema, Time: p.At.UnixNano(), Payload: count, Stack: at.stack, Labels: at.labels}, nil) {
					return
				}
			}
		}
	})
}

// AddHeaps adds profiles of one process's heap, oldest first. What was allocated before the first is left out.
func (r *Recording) AddHeaps(all iter.Seq[*Profile]) {
	r.Note("go.heap "+event.AspectEngine, "Memory is estimated from the runtime's samples. An allocation shows only once a collection has looked at it.")
	r.addHeap(all, false)
}

func (r *Recording) addHeap(all iter.Seq[*Profile], sinceStart bool) {
	const allocated, allocations, inUse, objectsInUse = 0, 1, 2, 3
	r.add(func(yield func(*event.Record, error) bool) {
		var seen places
		for p := range all {
			first, end := seen.byKey == nil, p.At.UnixNano()
			r.cover(end-p.duration(), end) // net/http/pprof dates a difference by its end
			if p.column("alloc_space") >= 0 {
				r.take(allocSchema)
			}
			if p.column("inuse_space") >= 0 {
				r.take(liveSchema)
			}
			if sinceStart && cmp.Or(p.DefaultSampleType, p.SampleType[len(p.SampleType)-1].Type) == "inuse_space" {
				r.Note(event.TopicShowsLive, "This is a heap profile, so live memory is shown unless another mode is asked for.")
			}
			seen.add(p, "alloc_space", "alloc_objects", "inuse_space", "inuse_objects")
			for _, at := range seen.all {
				record := func(s *event.Schema, values ...int64) bool {
					return yield(&event.Record{Schema: s, Time: end, Payload: payload(values...), Stack: at.stack, Labels: at.labels}, nil)
				}
				now, more := at.now, at.now[allocated]-at.before[allocated]
				if more > 0 && (sinceStart || !first) && !record(allocSchema, more, now[allocations]-at.before[allocations]) {
					return
				}
				changed := now != at.before && now[inUse]+at.before[inUse] > 0
				if changed && !record(liveSchema, now[inUse], now[objectsInUse], max(now[allocated]-now[inUse], 0), at.id) {
					return
				}
			}
		}
	})
}
