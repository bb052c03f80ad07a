package profile

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Omissions is what a sum leaves out, beside the idle goroutines.
type Omissions struct {
	Losses
	// Defaulted says that no mode was asked for, and Others has the measures that there were then to choose from.
	Defaulted bool
	Others    []event.Measure
	// Unsampled says that no sample had the profile's measure.
	Unsampled bool
	// FilteredOut is the weight that the filters of Options refused.
	FilteredOut int64
	Options     Options
	// Routeless says that a route was asked for, and that there were samples but none had any.
	Routeless bool
	// For want of memory, this many samples lost their callers, lost labels, or were left out.
	FoldedStacks, FoldedLabels, Skipped int64
}

func (s *Sum) omissions() Omissions {
	t := s.table
	o := Omissions{
		Losses: s.losses, Defaulted: s.options.Mode == "", Unsampled: !slices.Contains(s.seen, t.Measure),
		FilteredOut: s.filteredOut, Options: s.options, Routeless: s.options.Route != "" && s.routeless && !s.routed,
		FoldedStacks: t.foldedStacks, FoldedLabels: t.foldedLabels, Skipped: s.levels.skipped,
	}
	for _, other := range s.seen {
		if o.Defaulted && other != t.Measure {
			o.Others = append(o.Others, other)
		}
	}
	return o
}

// Losses counts the events that a recording says it lacks.
type Losses struct{ Dropped, Evicted uint64 }

// Add takes any record, and counts it if it tells of a loss.
func (l *Losses) Add(r *event.Record) {
	if count, cause := r.Lost(); cause == event.CauseEvicted {
		l.Evicted += count
	} else {
		l.Dropped += count
	}
}
