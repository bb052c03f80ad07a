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
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// WriteText writes the report for a person: the causes, then the evidence for each.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	shown := r.causes()
	shown = shown[:min(len(shown), 2*textGroups)]
	for i, f := range r.hangs {
		if i > 0 {
			p.line("")
		}
		p.line("%s", f.Summary)
	}
	for i, g := range shown {
		if i+len(r.hangs) > 0 {
			p.line("")
		}
		p.line("%d. %s", i+1, g.Summary)
		p.victims(g, r.Explained < r.Total)
	}
	if len(shown)+len(r.hangs) == 0 {
		p.line("%s", r.Summary)
	}
	p.figures(r, len(r.causes())-len(shown))
	p.processes(r.Process, r.Services)

	title := func(i int, g *Group) string {
		return fmt.Sprintf("Cause %d, as %s met it", i+1, label(g.Slowest.Request))
	}
	if g := r.nearest(); !r.Slow && g != nil && (r.asked || g.Slowest.Request.Duration >= threshold.SeldomSlow) {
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
		if g.judged.Unexplained() {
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
			words.Count(r.Total, "request"), words.Duration(r.Duration), when(r.Services != nil, " on "+words.Count(len(r.Services), "service")), words.Duration(r.Median), words.Duration(r.P99))
	}
	var onPurpose []string
	if r.Streams > 0 {
		onPurpose = append(onPurpose, words.Count(r.Streams, "stream"))
	}
	for _, g := range r.Groups {
		if g.Cause.Pattern == rules.LongPoll {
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

func ids(requests []*model.Request) string {
	var b strings.Builder
	for _, r := range requests[:min(len(requests), textIDs)] {
		fmt.Fprintf(&b, "#%d ", r.ID)
	}
	if len(requests) > textIDs {
		b.WriteString("…")
	}
	return b.String()
}

func (p *page) earlier(all []model.Earlier) {
	if len(all) > 0 {
		p.heading("Handlers that began before the recording, and are still waiting")
	}
	for _, e := range all[:min(len(all), textIDs)] {
		p.line("  %d in %s (%s)", e.Count, e.Place, kindWords(e.State))
		p.stack("      ", e.Stack)
	}
}

// inFlight shows the oldest request at each place, of those that were slow.
func (p *page) inFlight(r *Report) {
	var places []*model.Stack
	byPath := map[uint64][]*model.Request{}
	for _, request := range r.InFlight {
		if !slices.ContainsFunc(r.causes(), func(g *Group) bool { return slices.Contains(g.Requests, request) }) {
			continue
		}
		at := cmp.Or(request.Now, model.NoStack)
		if byPath[at.Path] == nil {
			places = append(places, at)
		}
		byPath[at.Path] = append(byPath[at.Path], request)
	}
	if len(places) > 0 {
		p.heading("Still in flight")
	}
	for _, at := range places[:min(len(places), textIDs)] {
		oldest, others := byPath[at.Path][0], ""
		switch n := len(byPath[at.Path]) - 1; {
		case n > 0 && at == model.NoStack:
			others = fmt.Sprintf(", and %d more whose place is not known", n)
		case n > 0:
			others = fmt.Sprintf(", and %d more at the same place", n)
		}
		p.line("  %s, for %s%s", label(oldest), words.Duration(oldest.Duration), others)
		p.stack("      ", oldest.Stack)
	}
}
