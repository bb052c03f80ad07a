package explain

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// causes returns the groups that were slow, which come first.
func (r *Report) causes() []*Group {
	if i := slices.IndexFunc(r.Groups, func(g *Group) bool { return g.Minor }); i >= 0 {
		return r.Groups[:i]
	}
	return r.Groups
}

// nearest returns the group of the slowest request, if none was slow.
func (r *Report) nearest() *Group {
	var slowest *Group
	for _, g := range r.Groups {
		if (!g.onPurpose() && !g.predates(r.Start) || r.asked) && (slowest == nil || g.Slowest.Request.Duration > slowest.Slowest.Request.Duration) {
			slowest = g
		}
	}
	return slowest
}

// summarize sets Slow and Summary.
func (r *Report) summarize() {
	stuck := len(r.Earlier) > 0 && r.Earlier[0].stuck
	r.Slow = len(r.causes()) > 0 || stuck
	switch nearest := r.nearest(); {
	case len(r.causes()) > 0:
		r.Summary = r.Groups[0].Summary
	case stuck:
		r.Summary = r.describeStuck()
	case r.Total == 0:
		r.Summary = fmt.Sprintf("No request to explain in these %s.", words.Duration(r.Duration))
	case nearest == nil:
		r.Summary = fmt.Sprintf("Nothing was slow: these %s had only streams and long polls.", words.Duration(r.Duration))
	case r.asked:
		r.Summary = "Nothing was slow. " + nearest.Summary
	default:
		slowest := nearest.Slowest.Request
		r.Summary = fmt.Sprintf("Nothing was slow: of %s in %s, the slowest was %s, at %s.",
			words.Count(r.Total, "request"), words.Duration(r.Duration), label(slowest), words.Duration(slowest.Duration))
	}
	if i := slices.IndexFunc(r.Groups, func(g *Group) bool { return g.onPurpose() && g.countEnded() == 0 && g.Cause.At != nil }); i >= 0 && !r.Slow && !r.asked {
		g := r.Groups[i]
		r.Summary += fmt.Sprintf(" %s has waited %s in %s, as a long poll does; if it is none, it is stuck.",
			label(g.Slowest.Request), words.Duration(g.Slowest.Request.Duration), g.Cause.At)
	}
}

func (g *Group) predates(start time.Time) bool {
	return g.Slowest.unexplained() && g.Slowest.Request.Start.Before(start)
}

func (g *Group) countEnded() (n int) {
	for _, r := range g.Requests {
		if !r.InFlight {
			n++
		}
	}
	return n
}

func (r *Report) describeStuck() string {
	const mostPlaces = 6
	var places []string
	total := 0
	for _, e := range r.Earlier {
		if e.stuck {
			total, places = total+e.Count, append(places, fmt.Sprintf("%s in %s%s", words.Number(e.Count), e.stack.place, waitingFor(e.State, e.stack)))
		}
	}
	if len(places) > mostPlaces {
		places = append(places[:mostPlaces], "and more")
	}
	return fmt.Sprintf("%s began before the recording and never moved: %s.", words.Count(total, "handler"), strings.Join(places, "; "))
}

// WriteText writes the report for a person: the causes, then the evidence for each.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	shown := r.causes()
	shown = shown[:min(len(shown), 2*textGroups)]
	for i, g := range shown {
		if i > 0 {
			p.line("")
		}
		p.line("%d. %s", i+1, g.Summary)
		p.victims(g, r.Explained < r.Total)
	}
	if len(shown) == 0 {
		p.line("%s", r.Summary)
	}
	p.figures(r, len(r.causes())-len(shown))
	p.processes(r.Process, r.Services)

	title := func(i int, g *Group) string {
		return fmt.Sprintf("Cause %d, as %s met it", i+1, label(g.Slowest.Request))
	}
	if g := r.nearest(); !r.Slow && g != nil && (r.asked || g.Slowest.Request.Duration >= seldomSlow) {
		if !r.asked {
			p.heading("For scale: " + g.Summary)
		}
		shown, title = []*Group{g}, func(int, *Group) string { return "The slowest, " + label(g.Slowest.Request) }
	}
	p.earlier(r.Earlier)
	p.inFlight(r)

	notes := slices.Clone(r.Notes)
	for i, g := range shown[:min(len(shown), textGroups)] {
		p.heading("===== " + title(i, g) + " =====")
		p.evidence(g.Slowest)
		for e := g.Slowest; e != nil; e = e.Downstream {
			for _, note := range e.Notes {
				notes = append(notes, fmt.Sprintf("#%d: %s", e.Request.ID, note))
			}
		}
	}
	p.notes(notes)
	return p.flush(w)
}

// processes says which process the answer is about, or which each service is.
func (p *page) processes(one event.Process, services []ServiceInfo) {
	if one.Name != "" {
		services = []ServiceInfo{{"This", one}}
	}
	for i, s := range services {
		if i == 0 {
			p.line("")
		}
		p.line("%s is %s.", s.Name, words.Process(s.Process))
	}
}

// victims says whom else a cause slowed. With partial, there may be more than were looked at.
func (p *page) victims(g *Group, partial bool) {
	const mostRoutes = 4
	if g.Count > 1 {
		least := ""
		if partial {
			least = "at least "
		}
		subject := "The same cause"
		if g.Slowest.unexplained() {
			subject = "Causes that are not known"
		}
		p.line("   %s cost %s%d requests %s in all, on %s: %s", subject, least, g.Count, words.Duration(g.Total), words.List(g.Routes, mostRoutes), ids(g.Requests))
	}
	if len(g.Culprits) > 1 {
		p.line("   It came from %s: %s", words.Count(len(g.Culprits), "request"), ids(g.Culprits))
	}
	if id := g.Slowest.Request.TraceID; id != "" {
		p.line("   The trace of #%d is %s.", g.Slowest.Request.ID, id)
	}
}

func (p *page) figures(r *Report, unshown int) {
	if r.Total == 0 {
		return
	}
	p.line("")
	if r.Total > r.Streams {
		p.line("%s in %s%s: the median took %s, and the 99th percentile %s.",
			words.Count(r.Total, "request"), words.Duration(r.Duration), r.preamble, words.Duration(r.Median), words.Duration(r.P99))
	}
	var onPurpose []string
	if r.Streams > 0 {
		onPurpose = append(onPurpose, words.Count(r.Streams, "stream"))
	}
	for _, g := range r.Groups {
		if g.Cause.Pattern == LongPoll {
			text := "what look like long polls on " + words.Clip(g.Routes[0])
			if g.Cause.At != nil {
				text += " in " + g.Cause.At.String()
			}
			onPurpose = append(onPurpose, text)
		}
	}
	if onPurpose != nil {
		p.line("Not counted as slow: %s.", words.List(onPurpose, textIDs))
	}
	if unshown > 0 {
		p.line("format=json also has %s.", words.Count(unshown, "lesser cause"))
	}
	if !r.Slow && r.Total > r.Streams && r.slowFrom > r.Median {
		p.line("To have quicker requests explained, say where slow begins, as in slow=%s.", r.Median.Round(time.Millisecond)+time.Millisecond)
	}
}

func ids(requests []*Request) string {
	var b strings.Builder
	for _, r := range requests[:min(len(requests), textIDs)] {
		fmt.Fprintf(&b, "#%d ", r.ID)
	}
	if len(requests) > textIDs {
		b.WriteString("…")
	}
	return b.String()
}

func (p *page) earlier(all []Earlier) {
	if len(all) > 0 {
		p.heading("Handlers that began before the recording, and are still waiting")
	}
	for _, e := range all[:min(len(all), textIDs)] {
		p.line("  %d in %s (%s)", e.Count, e.stack.place, e.State.inWords())
		p.stack("      ", e.Stack)
	}
}

// inFlight shows the oldest request at each place, of those that were slow.
func (p *page) inFlight(r *Report) {
	var places []*stack
	byPath := map[int][]*Request{}
	for _, request := range r.InFlight {
		if !slices.ContainsFunc(r.causes(), func(g *Group) bool { return slices.Contains(g.Requests, request) }) {
			continue
		}
		at := cmp.Or(request.stack, emptyStack)
		if byPath[at.path] == nil {
			places = append(places, at)
		}
		byPath[at.path] = append(byPath[at.path], request)
	}
	if len(places) > 0 {
		p.heading("Still in flight")
	}
	for _, at := range places[:min(len(places), textIDs)] {
		oldest, others := byPath[at.path][0], ""
		switch n := len(byPath[at.path]) - 1; {
		case n > 0 && at == emptyStack:
			others = fmt.Sprintf(", and %d more whose place is not known", n)
		case n > 0:
			others = fmt.Sprintf(", and %d more at the same place", n)
		}
		p.line("  %s, for %s%s", label(oldest), words.Duration(oldest.Duration), others)
		p.stack("      ", oldest.Stack)
	}
}
