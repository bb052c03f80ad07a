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
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Measures are the kinds of sample that are compared.
var Measures = []event.Measure{event.MeasureCPU, event.MeasureAlloc, event.MeasureWall, event.MeasureLive}

// Recording is the sums of one recording.
type Recording struct {
	Name     string        `json:"name"`
	Process  event.Process `json:"process"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"`
	Requests int64         `json:"requests"`

	Info   event.Info     `json:"-"`
	Losses profile.Losses `json:"-"`

	sites  map[event.Measure]*sites // of the measures that it has
	census census
	keys   model.WorkKeys
	routes map[model.WorkKey]*routeSums
}

// Has reports whether the recording has samples of a measure.
func (rec *Recording) Has(m event.Measure) bool { return rec.sites[m] != nil }

// IsMoment reports whether the recording took no time, as a heap profile does.
func (rec *Recording) IsMoment() bool { return rec.Duration <= 1 }

// Read adds up a range of a recording. name is what the comparison calls it.
func Read(ctx context.Context, name string, src event.Source, span event.Range) (*Recording, error) {
	rec := &Recording{Name: name, sites: map[event.Measure]*sites{}, routes: map[model.WorkKey]*routeSums{}}
	rec.census = census{map[int64]counted{}, map[uint64]*event.Stack{}}
	sums := map[event.Measure]*profile.Sum{}
	for _, m := range Measures {
		sums[m], _ = profile.NewSum(profile.Options{Mode: m.Name}) // only a filter can fail
	}
	var first, last int64
	info, err := event.Scan(ctx, src, event.ReadOptions{Range: span}, func(r *event.Record) {
		if !r.Schema.IsEvent() {
			rec.Losses.Add(r)
			return
		}
		first, last = cmp.Or(first, r.Time), r.Time
		if rec.census.add(r); r.Schema.Role == event.RoleRequest && r.Ends {
			rec.addRequest(r)
		} else if r.Schema.IsSample() && sums[r.Schema.Measure] != nil {
			sums[r.Schema.Measure].Add(r)
		}
	})
	if err != nil {
		return nil, err
	}
	start := cmp.Or(info.Start, first)
	rec.Info, rec.Process, rec.Start = info, info.Process, time.Unix(0, start).UTC()
	rec.Duration = time.Duration(max(cmp.Or(info.End, last)-start, 1))
	for m, sum := range sums {
		if p, err := sum.Finish(info); err == nil && (p.Total > 0 || info.TakesMeasure(m.Name)) {
			rec.sites[m] = sitesOf(p)
		}
	}
	return rec, nil
}
