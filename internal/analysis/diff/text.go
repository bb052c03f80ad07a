package diff

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

func (p ProfileChange) amount(v float64) string { return profile.Amount(int64(math.Round(v)), p.Unit) }

func (p ProfileChange) per() string {
	if p.Per == "" {
		return ""
	}
	return " per " + p.Per
}

func duration(v float64) string { return words.Duration(time.Duration(v)) }

func share(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) }

// relative writes the change as a percentage or a factor.
func (c Change) relative() string {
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

func (c Change) describe(amount func(float64) string) string {
	verb := "rose"
	if c.After < c.Before {
		verb = "fell"
	}
	return fmt.Sprintf("%s from %s to %s (%s)", verb, amount(c.Before), amount(c.After), c.relative())
}

// verdict marks a change that should not be believed, or does not matter.
func (c Change) verdict() string {
	switch {
	case c.Significant || c.Before == c.After:
		return ""
	case c.size() <= c.Noise:
		return "  (within noise)"
	}
	return "  (small)"
}

// Where names the site, and the function that has most of its change.
func (s SiteChange) Where() string {
	if s.In == "" {
		return s.String()
	}
	return s.String() + ", mostly in " + frames.Short(s.In)
}

func (p ProfileChange) sentence(s SiteChange) string {
	text := fmt.Sprintf("%s%s in %s %s", p.title, p.per(), s.Frame, s.describe(p.amount))
	if s.In != "" {
		text += ", mostly in " + frames.Short(s.In)
	}
	return text + "."
}

func (c *RouteChange) sentence() string {
	var parts []string
	if c.Failed.Significant {
		parts = append(parts, "its share of failures "+c.Failed.describe(share))
	}
	if c.Typical.Significant {
		parts = append(parts, "its typical time "+c.Typical.describe(duration))
	} else if c.Mean.Significant {
		parts = append(parts, "its mean time "+c.Mean.describe(duration))
	}
	return words.Clip(c.Route) + ": " + strings.Join(parts, ", and ") + "."
}

func (c *RouteChange) verdict() string {
	switch {
	case c.RequestsBefore == 0:
		return "  (only after)"
	case c.RequestsAfter == 0:
		return "  (only before)"
	case !c.judged():
		return "  (too few to tell)"
	case c.significant():
		return ""
	}
	return c.Mean.verdict()
}

// WriteText writes the main changes, and then a table for each measure and one for the routes.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n") }
	line("%s", r.Summary)
	for _, change := range r.Changes[min(1, len(r.Changes)):] {
		line("%s", change)
	}
	line("")
	for i, rec := range []*Recording{r.Before, r.After} {
		line("%-7s %s is %s: %s in %s from %s.", []string{"Before:", "After:"}[i], rec.Name, words.Process(rec.Process),
			words.Count(rec.Requests, "request"), words.Duration(rec.Duration), rec.Start.Format(time.RFC3339))
	}
	for _, note := range r.Notes {
		line("Note: %s", note)
	}
	for _, p := range r.Profiles {
		line("")
		line("%s%s. A function of yours includes the libraries that it calls.", p.title, p.per())
		line("%9s %9s %7s  %s", "before", "after", "change", "function")
		row := func(c Change, name string) {
			line("%9s %9s %7s  %s%s", p.amount(c.Before), p.amount(c.After), c.relative(), name, c.verdict())
		}
		row(p.Total, "[all]")
		for _, s := range p.Sites {
			row(s.Change, s.Where())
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
		line("%9s %9s %7s %17s %15s  %s%s", duration(c.Mean.Before), duration(c.Mean.After), c.Mean.relative(),
			words.Number(c.RequestsBefore)+" → "+words.Number(c.RequestsAfter), share(c.Failed.Before)+" → "+share(c.Failed.After), words.Clip(c.Route), c.verdict())
	}
	if r.MoreRoutes > 0 {
		line("(%s)", words.Count(r.MoreRoutes, "more route"))
	}
	_, err := io.WriteString(w, b.String())
	return err
}
