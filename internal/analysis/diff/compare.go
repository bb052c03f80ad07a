package diff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// Report is what changed from one recording to another.
type Report struct {
	Summary string     `json:"summary"`
	Before  *Recording `json:"before"`
	After   *Recording `json:"after"`
	// Changes has a sentence for each of the main significant changes, the user's code first.
	Changes  []string        `json:"changes"`
	Profiles []ProfileChange `json:"profiles"`
	Routes   []RouteChange   `json:"routes"`
	// MoreRoutes is how many did not fit in Routes.
	MoreRoutes int      `json:"moreRoutes,omitempty"`
	Notes      []string `json:"notes"`
}

// ProfileChange is the change of one measure.
type ProfileChange struct {
	Mode string `json:"mode"`
	Unit string `json:"unit"`
	// Per is what amounts are divided by: "request", "second", or "" for live memory.
	Per       string       `json:"per"`
	Total     Change       `json:"total"`
	Sites     []SiteChange `json:"sites"`
	MoreSites int          `json:"moreSites,omitempty"`

	title string
}

// Compare says what changed from a to b, with up to rows lines in each list, or all if
// that is not above 0. It fails if the two have nothing in common to compare.
func Compare(a, b *Recording, rows int) (*Report, error) {
	r := &Report{Before: a, After: b, Changes: []string{}, Profiles: []ProfileChange{}, Routes: []RouteChange{}, Notes: []string{}}
	perRequest := a.Requests > 0 && b.Requests > 0
	for _, m := range measures {
		before, after := Scaled{a.sites[m.Measure], 1}, Scaled{b.sites[m.Measure], 1}
		if before.Sites == nil || after.Sites == nil {
			r.noteLack(before.Sites != nil, after.Sites != nil, m.Name+" samples", "record both with "+m.provider)
			continue
		}
		p := ProfileChange{Mode: m.Name, Unit: m.Unit, title: m.title}
		switch {
		case m.IsLevel():
		case perRequest:
			p.Per, before.Per, after.Per = "request", float64(a.Requests), float64(b.Requests)
		default:
			p.Per, before.Per, after.Per = "second", a.Duration.Seconds(), b.Duration.Seconds()
		}
		p.Total, p.Sites = CompareSites(before, after)
		p.Sites, p.MoreSites = firstOf(p.Sites, rows)
		r.Profiles = append(r.Profiles, p)
	}
	if perRequest {
		r.Routes, r.MoreRoutes = firstOf(compareRoutes(a.routes, b.routes), rows)
		r.noteTraffic()
	} else {
		r.noteLack(a.Requests > 0, b.Requests > 0, "requests", "amounts are per second")
	}
	if len(r.Profiles) == 0 && !perRequest {
		return nil, fault.Invalid.Errorf("%s", strings.Join(append([]string{"the recordings have neither samples nor requests in common, so there is nothing to compare."}, r.Notes...), " "))
	}
	r.noteOrigins()
	r.summarize()
	return r, nil
}

func firstOf[T any](all []T, most int) (kept []T, more int) {
	if most <= 0 || most > len(all) {
		most = len(all)
	}
	return append([]T{}, all[:most]...), len(all) - most
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *Report) noteLack(inBefore, inAfter bool, what, so string) {
	lacking, having := r.Before, r.After
	if inBefore {
		lacking, having = having, lacking
	}
	if inBefore != inAfter {
		r.note("%s has no %s, so those of %s are not compared: %s.", lacking.Name, what, having.Name, so)
	}
}

func (r *Report) noteTraffic() {
	before, after := float64(r.Before.Requests)/r.Before.Duration.Seconds(), float64(r.After.Requests)/r.After.Duration.Seconds()
	if max(before, after) > 1.5*min(before, after) && len(r.Profiles) > 0 {
		r.note("Requests went from %.1f to %.1f a second. Background work is divided by them too, so it seems to change the other way.", before, after)
	}
}

func (r *Report) noteOrigins() {
	a, b := r.Before.Process, r.After.Process
	if a.Module != b.Module {
		r.note("These are different programs: %s and %s.", a.Module, b.Module)
	}
	if a.GoVersion != b.GoVersion || a.Arch != b.Arch || a.CPUs != b.CPUs {
		r.note("They ran differently: %s on %s with %d CPUs, then %s on %s with %d.", a.GoVersion, a.Arch, a.CPUs, b.GoVersion, b.Arch, b.CPUs)
	}
	for _, rec := range []*Recording{r.Before, r.After} {
		for _, note := range rec.notes {
			r.note("%s: %s", rec.Name, note)
		}
	}
}

// summarize sets Changes and Summary. Code that is not the user's is told of only if nothing else changed.
func (r *Report) summarize() {
	const mostOfEach = 3
	var others []string
	for _, p := range r.Profiles {
		for _, s := range p.Sites[:min(len(p.Sites), mostOfEach)] {
			if s.Significant && s.User {
				r.Changes = append(r.Changes, p.sentence(s))
			} else if s.Significant {
				others = append(others, p.sentence(s))
			}
		}
	}
	for _, c := range r.Routes[:min(len(r.Routes), mostOfEach)] {
		if c.significant() {
			r.Changes = append(r.Changes, c.sentence())
		}
	}
	if len(r.Changes) == 0 {
		r.Changes = append(r.Changes, others...)
	}
	if len(r.Changes) > 0 {
		r.Summary = r.Changes[0]
		return
	}
	r.Summary = "Nothing changed by more than sampling noise, or by as much as " + words.Percent(leastShare) + "."
	if i := slices.IndexFunc(r.Profiles, func(p ProfileChange) bool { return p.Total.Significant }); i >= 0 {
		p := r.Profiles[i]
		r.Summary = fmt.Sprintf("%s %s%s, and no one function stands out.", p.title, p.Total.describe(p.amount), p.per())
	}
}
