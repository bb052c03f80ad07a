package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// GoroutineReport is a process's goroutines, in groups. diagpipe's own and the runtime's are left out.
type GoroutineReport struct {
	Summary  string        `json:"summary"`
	Process  event.Process `json:"process"`
	Duration time.Duration `json:"durationNs"`
	Total    int64         `json:"total"`
	Growth   int64         `json:"growth"`
	Deadlock *Deadlock     `json:"deadlock,omitempty"`
	// Findings are those of a diagnosis that are about goroutines.
	Findings []*Finding `json:"findings"`
	// Groups has those that grow or are stuck first, then the largest.
	Groups []*GoroutineGroup `json:"groups"`
	Notes  []string          `json:"notes"`
	// Traced says that single goroutines were followed, so that AtLeast and Left are known.
	Traced bool `json:"traced"`
}

// GoroutineGroup is the goroutines that are in one state, at one stack of the user's code.
type GoroutineGroup struct {
	Summary   string  `json:"summary"`
	Count     int64   `json:"count"`
	Growth    int64   `json:"growth"`
	PerSecond float64 `json:"perSecond"`
	Growing   bool    `json:"growing,omitempty"`
	Stuck     bool    `json:"stuck,omitempty"`
	// Idle says that they only wait for work.
	Idle bool `json:"idle,omitempty"`
	// Serving says that each is the handler of a request.
	Serving bool   `json:"serving,omitempty"`
	State   string `json:"state"`
	// AtLeast is the longest that any of them has been seen to wait without moving.
	AtLeast time.Duration `json:"atLeastNs,omitempty"`
	// Unmoved is how many did not move in the second half of the time watched, or more.
	Unmoved int64 `json:"unmoved,omitempty"`
	// Left is how many waits here ended.
	Left int64 `json:"left,omitempty"`

	At model.Frame `json:"at"`
	// WaitsFor names the locks, channels or descriptors, where those are known.
	WaitsFor string `json:"waitsFor,omitempty"`
	Library  string `json:"library,omitempty"`
	// Entry is the function that they were started on. StartedBy is where, if any start was seen.
	Entry     model.Frame  `json:"entry"`
	StartedBy *model.Frame `json:"startedBy,omitempty"`
	// Routes are those of the requests that they serve, or that started them.
	Routes []model.RouteCount `json:"routes,omitempty"`
	Stack  []model.Frame      `json:"stack"`
}

// Deadlock is the first finding of that kind, with the lines at which mutexes are waited for.
type Deadlock struct {
	Summary string `json:"summary"`
	// Guess says that it is not proved who holds them.
	Guess bool   `json:"guess,omitempty"`
	Locks []Lock `json:"locks"`
}

const (
	maxGroups = 500 // of a report; the smallest are left out
	maxListed = 30  // of those that are neither growing nor stuck, in a text
)

// NewGoroutineReport words a result.
func NewGoroutineReport(result *rules.Result) *GoroutineReport {
	census := &result.Census
	r := &GoroutineReport{
		Process: result.Info.Process, Duration: census.Span, Growth: census.Growth, Findings: findingsOf(result, Target{}),
		Groups: []*GoroutineGroup{}, Traced: census.Watched.Length() > 0,
	}
	for _, g := range result.Goroutines {
		r.Total += g.Count()
		if len(r.Groups) < maxGroups {
			r.Groups = append(r.Groups, &GoroutineGroup{
				Summary: groupSummary(g), Count: g.Count(), Growth: g.Change().Change(), PerSecond: g.Change().PerSecond(),
				Growing: g.Rise != nil, Stuck: g.Stuck, Idle: g.Idle, Serving: g.Serving(), State: g.State.String(),
				AtLeast: g.Longest, Unmoved: g.Unmoved, Left: g.Left, At: g.At, WaitsFor: waitsFor(result.Model, g.Group), Library: g.Stack.Library.Name,
				Entry: g.Entry, StartedBy: pointer(g.StartedBy), Routes: g.Routes, Stack: g.Stack.Frames,
			})
		}
	}
	if i := slices.IndexFunc(result.Findings, func(f *rules.Finding) bool { return f.Kind == rules.Deadlock }); i >= 0 {
		f := r.Findings[i]
		locks, _ := f.Evidence["locks"].([]Lock)
		r.Deadlock = &Deadlock{f.Summary, f.Evidence["guess"] == true, locks}
	}
	notes := notesOn(result.Model)
	notes.add(census.Counts == 0 && result.Info.Origin() == "", "Record with go.goroutines or go.sched among the providers.")
	notes.add(result.Limits.BadTrace != nil, "Some waits may be longer than shown, since %v.", result.Limits.BadTrace)
	notes.add(census.Counts > 0 && !r.Traced && !result.Waits.IsMoment, "Goroutines were only counted, not traced, so this does not say how long they have waited or who started them.")
	notes.add(len(result.Goroutines) > maxGroups, "The smallest %s are left out.", words.Count(len(result.Goroutines)-maxGroups, "group"))
	r.Notes, r.Summary = notes, r.summary(census.Counts)
	if census.Counts == 0 {
		r.Summary = cmp.Or(whyOriginCannot(result.Model, "where goroutines were"), r.Summary)
	}
	return r
}

func (r *GoroutineReport) summary(counts int) string {
	var sentences []string
	for _, f := range r.Findings[:min(len(r.Findings), 3)] {
		sentences = append(sentences, f.Summary)
	}
	there := "are " + words.Count(r.Total, "goroutine")
	if r.Total == 1 {
		there = "is 1 goroutine"
	}
	switch {
	case sentences != nil:
		return strings.Join(sentences, " ")
	case counts == 0:
		return "This recording does not say where goroutines were."
	case counts < trend.MinPoints:
		return fmt.Sprintf("There %s, counted too few times to tell whether they grow.", there)
	}
	return fmt.Sprintf("Nothing stands out: there %s, and in %s no group of them leaked or was stuck.", there, words.Duration(r.Duration))
}

// WriteText writes the answer, and then the groups.
func (r *GoroutineReport) WriteText(w io.Writer) error {
	var p page
	p.line("%s", r.Summary)
	p.heading(fmt.Sprintf("%s: %s%s.", words.Process(r.Process), words.Count(r.Total, "goroutine"), when(r.Duration > 0, fmt.Sprintf(", %+d in %s", r.Growth, words.Duration(r.Duration)))))
	if len(r.Groups) > 0 {
		p.heading(fmt.Sprintf("%8s %7s  %-13s %-9s %s", "count", "growth", "state", "at least", "where"))
	}
	ordinary := 0
	for i, g := range r.Groups {
		suspect := g.Growing || g.Stuck
		if !suspect {
			ordinary++
		}
		if ordinary > maxListed {
			p.line("%s more; format=json has them.", words.Count(len(r.Groups)-i, "group"))
			break
		}
		p.line("%8s %+7d  %-13s %-9s %s%s", words.Number(g.Count), g.Growth, g.State, when(g.AtLeast > 0, words.Duration(g.AtLeast)), g.At, g.remarks())
		for _, f := range g.Stack {
			if suspect && f.User && (f.Func != g.At.Func || f.Line != g.At.Line) {
				p.line("%42scalled by %s", "", f)
			}
		}
	}
	if len(r.Notes) > 0 {
		p.line("")
	}
	p.lines(r.Notes)
	return p.flush(w)
}

// remarks returns what follows a group's place in the table.
func (g *GoroutineGroup) remarks() string {
	var routes []string
	for _, r := range g.Routes {
		routes = append(routes, r.Route)
	}
	return bracketed(
		when(g.Growing, "growing"), when(g.Stuck, "stuck"), when(g.Idle, "idle"), when(g.WaitsFor != "", "on "+g.WaitsFor),
		when(g.Library != "" && g.At != g.Entry, "inside "+g.Library),
		words.List(routes, 3), when(g.StartedBy != nil && !g.Serving, fmt.Sprint("started by ", g.StartedBy)),
	)
}
