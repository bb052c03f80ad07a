package render

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Comparison is what changed from one recording to another.
type Comparison struct {
	Summary string `json:"summary"`
	diff.Changes
	// Sentences has one for each of the main significant changes, the user's code first.
	Sentences []string `json:"changes"`
	Notes     []string `json:"notes"`
}

var measureWords = map[string]struct{ title, provider string }{
	"cpu": {"CPU time", "go.cpu"}, "alloc": {"Allocation", "go.heap"}, "wall": {"Wall-clock time", "go.wall"}, "live": {"Live memory", "go.heap"},
}

// NewComparison words some changes. It fails if the recordings have nothing in common to compare.
func NewComparison(c diff.Changes) (*Comparison, error) {
	before, after, all := c.Before, c.After, notes{}
	lacks := func(inBefore, inAfter bool, what, so string) {
		const text = "%s has no %s, so those of %s are not compared: %s."
		all.add(inAfter && !inBefore, text, before.Name, what, after.Name, so)
		all.add(inBefore && !inAfter, text, after.Name, what, before.Name, so)
	}
	for _, m := range diff.Measures {
		lacks(before.Has(m), after.Has(m), m.Name+" samples", "record both with "+measureWords[m.Name].provider)
	}
	lacks(before.Requests > 0, after.Requests > 0, "requests", "amounts are per second")
	if len(c.Profiles) == 0 && !c.PerRequest() && c.Goroutines == nil {
		return nil, fault.Invalid.Errorf("%s", strings.Join(append([]string{"the recordings have neither samples nor requests in common, so there is nothing to compare."}, all...), " "))
	}
	from, to := float64(before.Requests)/before.Duration.Seconds(), float64(after.Requests)/after.Duration.Seconds()
	all.add(c.PerRequest() && len(c.Profiles) > 0 && max(from, to) > threshold.ChangedLoad*min(from, to),
		"Requests went from %.1f to %.1f a second. Background work is divided by them too, so it seems to change the other way.", from, to)
	a, b := before.Process, after.Process
	all.add(a.Module != b.Module, "These are different programs: %s and %s.", a.Module, b.Module)
	all.add(a.GoVersion != b.GoVersion || a.Arch != b.Arch || a.CPUs != b.CPUs,
		"They ran differently: %s on %s with %d CPUs, then %s on %s with %d.", a.GoVersion, a.Arch, a.CPUs, b.GoVersion, b.Arch, b.CPUs)
	all.add(c.Goroutines != nil && !c.Goroutines.Followed, "Which goroutines did not move is not known: that takes two dumps of one process, with debug=2 or from runtime.Stack.")
	for _, rec := range []*diff.Recording{before, after} {
		info := rec.Info
		info.Notes = slices.DeleteFunc(slices.Clone(info.Notes), func(n event.Note) bool { return n.Topic == string(event.FromDump) }) // it says to do this
		for _, note := range append(LossNotes(rec.Losses), recordingNotes(info)...) {
			all.add(true, "%s: %s", rec.Name, note)
		}
	}
	r := &Comparison{Changes: c, Sentences: mainChanges(c), Notes: all}
	r.Summary = "Nothing changed by more than sampling noise, or by as much as " + words.Percent(threshold.ChangeShare) + "."
	if c.Goroutines != nil {
		r.Sentences = append(r.Sentences, goroutineChanges(c.Goroutines)...)
		r.Summary = "No group of goroutines grew much" + when(c.Goroutines.Followed, ", and none stayed in a wait that should end") + "."
	}
	if len(r.Sentences) > 0 {
		r.Summary = r.Sentences[0]
	} else if i := slices.IndexFunc(c.Profiles, func(p diff.ProfileChange) bool { return p.Total.Significant }); i >= 0 {
		p := measured(c.Profiles[i])
		r.Summary = fmt.Sprintf("%s %s%s, and no one function stands out.", measureWords[p.Mode].title, describeChange(p.Total, p.amount), when(p.Per != "", " per "+p.Per))
	}
	return r, nil
}

// mainChanges tells of code that is not the user's only if nothing else changed.
func mainChanges(c diff.Changes) []string {
	const mostOfEach = 3
	main, others := []string{}, []string{}
	for _, p := range c.Profiles {
		for _, s := range p.Sites[:min(len(p.Sites), mostOfEach)] {
			if s.Significant && s.User {
				main = append(main, measured(p).sentence(s))
			} else if s.Significant {
				others = append(others, measured(p).sentence(s))
			}
		}
	}
	for _, route := range c.Routes[:min(len(c.Routes), mostOfEach)] {
		if route.Significant() {
			main = append(main, routeSentence(&route))
		}
	}
	if len(main) == 0 {
		return others
	}
	return main
}

// measured words the change of one measure.
type measured diff.ProfileChange

func (p measured) amount(v float64) string { return profile.Amount(int64(math.Round(v)), p.Unit) }

func (p measured) title() string {
	return measureWords[p.Mode].title + when(p.Per != "", " per "+p.Per)
}

func duration(v float64) string { return words.Duration(time.Duration(v)) }

func share(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) }

// relative writes the change as a percentage or a factor.
func relative(c diff.Change) string {
	switch {
	case c.Before == c.After:
		return "same"
	case c.Before == 0:
		return "new"
	case c.After == 0:
		return "gone"
	case c.After >= 2*c.Before:
		return fmt.Sprintf("×%.1f", c.After/c.Before)
	}
	return fmt.Sprintf("%+.0f%%", 100*(c.After/c.Before-1))
}

func describeChange(c diff.Change, amount func(float64) string) string {
	verb := "rose"
	if c.After < c.Before {
		verb = "fell"
	}
	return fmt.Sprintf("%s from %s to %s (%s)", verb, amount(c.Before), amount(c.After), relative(c))
}

// verdict marks a change that should not be believed, or does not matter.
func verdict(c diff.Change) string {
	switch {
	case c.Significant || c.Before == c.After:
		return ""
	case c.Size() <= c.Noise:
		return "  (within noise)"
	}
	return "  (small)"
}

// siteName names the site, and the function that has most of its change.
func siteName(s diff.SiteChange) string {
	if s.In == "" {
		return s.String()
	}
	return s.String() + ", mostly in " + frames.Short(s.In)
}

func (p measured) sentence(s diff.SiteChange) string {
	text := fmt.Sprintf("%s in %s %s", p.title(), s.Frame, describeChange(s.Change, p.amount))
	if s.In != "" {
		text += ", mostly in " + frames.Short(s.In)
	}
	return text + "."
}

func routeSentence(c *diff.RouteChange) string {
	var parts []string
	if c.Failed.Significant {
		parts = append(parts, "its share of failures "+describeChange(c.Failed, share))
	}
	if c.Typical.Significant {
		parts = append(parts, "its typical time "+describeChange(c.Typical, duration))
	} else if c.Mean.Significant {
		parts = append(parts, "its mean time "+describeChange(c.Mean, duration))
	}
	return words.Clip(c.Route) + ": " + strings.Join(parts, ", and ") + "."
}

func routeVerdict(c *diff.RouteChange) string {
	switch {
	case c.RequestsBefore == 0:
		return "  (only after)"
	case c.RequestsAfter == 0:
		return "  (only before)"
	case !c.Judged():
		return "  (too few to tell)"
	case c.Significant():
		return ""
	}
	return verdict(c.Mean)
}

// WriteText writes the main changes, and then a table for each measure and one for the routes.
func (r *Comparison) WriteText(w io.Writer) error {
	var out page
	line := out.line
	line("%s", r.Summary)
	for _, change := range r.Sentences[min(1, len(r.Sentences)):] {
		line("%s", change)
	}
	line("")
	for i, rec := range []*diff.Recording{r.Before, r.After} {
		span := fmt.Sprintf(": %s in %s from", words.Count(rec.Requests, "request"), words.Duration(rec.Duration))
		if rec.IsMoment() {
			span = ", at"
		}
		line("%-7s %s is %s%s %s.", []string{"Before:", "After:"}[i], rec.Name, words.Process(rec.Process), span, rec.Start.Format(time.RFC3339))
	}
	for _, note := range r.Notes {
		line("Note: %s", note)
	}
	if r.Goroutines != nil {
		out.goroutineChanges(r.Goroutines)
	}
	for _, change := range r.Profiles {
		p := measured(change)
		line("")
		line("%s. A function of yours includes the libraries that it calls.", p.title())
		line("%9s %9s %7s  %s", "before", "after", "change", "function")
		row := func(c diff.Change, name string) {
			line("%9s %9s %7s  %s%s", p.amount(c.Before), p.amount(c.After), relative(c), name, verdict(c))
		}
		row(p.Total, "[all]")
		for _, s := range p.Sites {
			row(s.Change, siteName(s))
		}
		if p.MoreSites > 0 {
			line("(%s)", words.Count(p.MoreSites, "more function"))
		}
	}
	if len(r.Routes) > 0 {
		line("")
		line("Routes, by mean time.")
		line("%9s %9s %7s %17s %15s  %s", "before", "after", "change", "requests", "failed", "route")
	}
	for _, c := range r.Routes {
		line("%9s %9s %7s %17s %15s  %s%s", duration(c.Mean.Before), duration(c.Mean.After), relative(c.Mean),
			words.Number(c.RequestsBefore)+" → "+words.Number(c.RequestsAfter), share(c.Failed.Before)+" → "+share(c.Failed.After), words.Clip(c.Route), routeVerdict(&c))
	}
	if r.MoreRoutes > 0 {
		line("(%s)", words.Count(r.MoreRoutes, "more route"))
	}
	return out.flush(w)
}
