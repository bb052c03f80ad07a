package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// modeWords has, by a measure's name, its title and why a recording that took it may have no sample.
var modeWords = map[string]struct{ title, ifEmpty string }{
	event.MeasureCPU.Name:        {"CPU time", "the process was idle"},
	event.MeasureWall.Name:       {"Wall-clock time", "the process was idle"},
	event.MeasureAlloc.Name:      {"Allocated memory", "too little was allocated"},
	event.MeasureLive.Name:       {"Live memory", "the heap is small"},
	event.MeasureGoroutines.Name: {"Goroutines", "there was no room to count them"},
	profile.MeasureEvents.Name:   {title: "Events"},
}

// ProfileTitle names the measure and the process.
func ProfileTitle(p *profile.Profile) string {
	title := cmp.Or(modeWords[p.Measure.Name].title, "The "+p.Measure.Name+" profile")
	if process := p.Info.Process; process.Name != "" {
		title += " of " + words.Process(process)
	}
	return title
}

// ProfileSummary gives the totals and the span.
func ProfileSummary(p *profile.Profile) string {
	text := fmt.Sprintf("%s in %d samples", p.Amount(p.Total), p.Count)
	switch {
	case p.Measure == profile.MeasureEvents:
		text = fmt.Sprintf("%d events", p.Total)
	case p.Measure == event.MeasureGoroutines:
		text = fmt.Sprintf("%d goroutines", p.Total)
	case p.Measure.Unit == event.MeasureLive.Unit:
		text = fmt.Sprintf("%s in %d objects", p.Amount(p.Total), p.Count)
	}
	span := time.Duration(p.Info.End - p.Info.Start)
	if span <= 0 {
		return text
	}
	text += fmt.Sprintf(", over %s from %s", words.Duration(span), time.Unix(0, p.Info.Start).UTC().Format(time.RFC3339))
	switch p.Measure {
	case event.MeasureCPU:
		text += fmt.Sprintf(" (%.2f cores)", float64(p.Total)/float64(span))
	case event.MeasureAlloc:
		text += fmt.Sprintf(" (%s/s)", p.Amount(int64(float64(p.Total)/span.Seconds())))
	}
	return text
}

// ProfileNotes returns the recording's notes, and one for everything that the sum left out.
func ProfileNotes(p *profile.Profile) []string {
	o, provider := p.Omitted, profile.ProviderOf(p.Measure.Name)
	n := notes(append(event.Texts(p.Info.Notes), LossNotes(o.Losses)...))
	n.add(p.Measure == profile.MeasureEvents && o.Defaulted,
		"The recording has no samples, so this counts its events. Record go.cpu or go.wall to see where time goes.")
	n.add(provider != "" && o.Unsampled,
		"There are no %s samples in this span: %s, the span is too short, or that provider was off.", provider, modeWords[p.Measure.Name].ifEmpty)
	for _, other := range o.Others {
		n.add(true, "The recording also has %s samples; mode=%[1]s shows them.", other.Name)
	}
	n.add(p.Idle > 0, "Goroutines that were idle throughout are hidden (%s); showIdle=true shows them.", p.Amount(p.Idle))
	n.add(o.FilteredOut > 0, "The filter (%s) keeps %s of %s.", describeFilters(o.Options), p.Amount(p.Total), p.Amount(p.Total+o.FilteredOut))
	n.add(o.Routeless, "No sample in this span has a route: none was taken within a request, or the engine that took them, such as perf, knows no routes.")
	n.add(p.Info.Unsampled >= time.Second, "There are no samples of %s of this span, since none were taken or kept then.", p.Info.Unsampled.Round(time.Second))
	n.add(o.FoldedStacks > 0, "There were too many distinct stacks for the memory allowed: %d samples lost their callers and are under %s. Filter, or cut a shorter range.",
		o.FoldedStacks, profile.FoldedFunc)
	n.add(o.FoldedLabels > 0, "There were too many distinct labels for the memory allowed: %d samples lost some of theirs. Filter by a label, or cut a shorter range.",
		o.FoldedLabels)
	n.add(o.Skipped > 0, "There were too many sites for the memory allowed: %d samples are left out, so the total is low.", o.Skipped)
	return n
}

// LossNotes returns a sentence for each kind of loss that there was.
func LossNotes(l profile.Losses) []string {
	var n notes
	n.add(l.Dropped > 0, "%d events were dropped before they were collected, so totals may be low. A larger buffer may help.", l.Dropped)
	n.add(l.Evicted > 0, "%d events were evicted before they were read, so part of the span is missing. A larger retain keeps more.", l.Evicted)
	return n
}

// describeFilters uses the words of the parameters.
func describeFilters(o profile.Options) string {
	var parts []string
	if o.Route != "" {
		parts = append(parts, "route "+o.Route)
	}
	if o.Func != "" {
		parts = append(parts, "func "+o.Func)
	}
	for _, l := range o.Labels {
		parts = append(parts, "label "+l.Key+"="+l.Value)
	}
	return strings.Join(parts, ", ")
}
