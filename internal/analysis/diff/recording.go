// Package diff says what changed between two recordings: which functions take more or
// less time, which allocate more or less, and which routes became slower or fail more.
//
// [Read] reduces a recording to sums, and [Compare] compares two. Sums are divided by the
// number of requests where both recordings have some, and otherwise by their length, so
// the two need not be equally long or equally busy. Samples are a matter of chance, so
// every change is tested against the difference that chance alone would make.
package diff

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
)

// measure is a kind of sample that is compared.
type measure struct {
	event.Measure
	title, provider string
}

var measures = []measure{
	{event.MeasureCPU, "CPU time", "go.cpu"},
	{event.MeasureAlloc, "Allocation", "go.heap"},
	{event.MeasureWall, "Wall-clock time", "go.wall"},
	{event.MeasureLive, "Live memory", "go.heap"},
}

// Recording is the sums of one recording.
type Recording struct {
	Name     string        `json:"name"`
	Process  event.Process `json:"process"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"`
	Requests int64         `json:"requests"`

	sites  map[event.Measure]*Sites // of the measures that it has
	routes map[string]*routeSums
	notes  []string
}

// Read adds up a range of a recording. name is what the comparison calls it.
func Read(ctx context.Context, name string, src event.Source, span event.Range) (*Recording, error) {
	rec := &Recording{Name: name, sites: map[event.Measure]*Sites{}, routes: map[string]*routeSums{}}
	sums := map[event.Measure]*profile.Sum{}
	for _, m := range measures {
		sums[m.Measure], _ = profile.NewSum(profile.Options{Mode: m.Name}) // only a filter can fail
	}
	var losses profile.Losses
	var first, last int64
	info, err := event.Scan(ctx, src, event.ReadOptions{Range: span}, func(r *event.Record) {
		if !r.Schema.IsEvent() {
			losses.Add(r)
			return
		}
		first, last = cmp.Or(first, r.Time), r.Time
		if r.Schema.Role == event.RoleRequest && r.Ends {
			rec.addRequest(r)
		} else if r.Schema.IsSample() && sums[r.Schema.Measure] != nil {
			sums[r.Schema.Measure].Add(r)
		}
	})
	if err != nil {
		return nil, err
	}
	start := cmp.Or(info.Start, first)
	rec.Process, rec.Start = info.Process, time.Unix(0, start).UTC()
	rec.Duration = time.Duration(max(cmp.Or(info.End, last)-start, 1))
	for m, sum := range sums {
		if p, err := sum.Finish(info); err == nil && (p.Total > 0 || info.TakesMeasure(m.Name)) {
			rec.sites[m] = SitesOf(p)
		}
	}
	rec.notes = append(losses.Notes(), event.Texts(slices.DeleteFunc(slices.Clone(info.Notes), func(n event.Note) bool {
		return n.Aspect() == event.AspectEngine
	}))...)
	return rec, nil
}
