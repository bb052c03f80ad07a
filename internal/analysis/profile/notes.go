package profile

import (
	"fmt"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// omissions returns a note for everything that the sum leaves out.
func (s *Sum) omissions() (notes []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	t, byDefault := s.table, s.options.Mode == ""
	m := modeOf(t.Measure.Name)
	note(t.Measure == MeasureEvents && byDefault,
		"The recording has no samples, so this counts its events. Record go.cpu or go.wall to see where time goes.")
	note(m.provider != "" && !slices.Contains(s.seen, t.Measure),
		"There are no %s samples in this span: %s, the span is too short, or that provider was off.", m.provider, m.ifEmpty)
	for _, other := range s.seen {
		note(byDefault && other != t.Measure, "The recording also has %s samples; mode=%[1]s shows them.", other.Name)
	}
	note(s.idle > 0, "Goroutines that were idle throughout are hidden (%s); showIdle=true shows them.", t.Amount(s.idle))
	note(s.filteredOut > 0, "The filter (%s) keeps %s of %s.", s.options.describeFilters(), t.Amount(t.Total), t.Amount(t.Total+s.filteredOut))
	note(t.foldedStacks > 0, "There were too many distinct stacks for the memory allowed: %d samples lost their callers and are under %s. Filter, or cut a shorter range.",
		t.foldedStacks, foldedFunc)
	note(t.foldedLabels > 0, "There were too many distinct labels for the memory allowed: %d samples lost some of theirs. Filter by a label, or cut a shorter range.",
		t.foldedLabels)
	note(s.levels.skipped > 0, "There were too many sites for the memory allowed: %d samples are left out, so the total is low.", s.levels.skipped)
	return notes
}

// Losses counts the events that a recording says it lacks.
type Losses struct{ dropped, evicted uint64 }

// Add takes any record, and counts it if it tells of a loss.
func (l *Losses) Add(r *event.Record) {
	if count, cause := r.Lost(); cause == event.CauseEvicted {
		l.evicted += count
	} else {
		l.dropped += count
	}
}

// Notes returns a sentence for each kind of loss that there was.
func (l *Losses) Notes() (notes []string) {
	if l.dropped > 0 {
		notes = append(notes, fmt.Sprintf("%d events were dropped before they were collected, so totals may be low. A larger buffer may help.", l.dropped))
	}
	if l.evicted > 0 {
		notes = append(notes, fmt.Sprintf("%d events were evicted before they were read, so part of the span is missing. A larger retain keeps more.", l.evicted))
	}
	return notes
}
