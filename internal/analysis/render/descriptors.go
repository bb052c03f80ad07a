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
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// DescriptorReport is a process's open descriptors, in groups.
type DescriptorReport struct {
	Summary  string        `json:"summary"`
	Process  event.Process `json:"process"`
	Duration time.Duration `json:"durationNs"`
	Total    int64         `json:"total"`
	Limit    int64         `json:"limit"`
	Growth   int64         `json:"growth"`
	// Findings are those of a diagnosis that are about descriptors and connections.
	Findings []*Finding `json:"findings"`
	// Groups has those that grow first, then the largest.
	Groups []*DescriptorGroup `json:"groups"`
	// Times are those of each group's Counts.
	Times []time.Time `json:"times,omitempty"`
	Notes []string    `json:"notes"`
}

// DescriptorGroup is the descriptors of one kind, name and state. [event.DescriptorGroup] describes the counts.
type DescriptorGroup struct {
	Kind event.DescriptorKind `json:"kind"`
	// Name is a pattern of paths, a peer's address, or for Inbound the process's own.
	Name       string  `json:"name"`
	Inbound    bool    `json:"inbound,omitempty"`
	State      string  `json:"state,omitempty"`
	Count      int64   `json:"count"`
	Growth     int64   `json:"growth"`
	PerSecond  float64 `json:"perSecond"`
	Growing    bool    `json:"growing,omitempty"`
	Unread     int64   `json:"unread,omitempty"`
	Quiet      int64   `json:"quiet,omitempty"`
	Unanswered int64   `json:"unanswered,omitempty"`
	// OpenedBy is the first culprit of the leak that they are part of.
	OpenedBy *model.Frame `json:"openedBy,omitempty"`
	// Counts is its size over time. Only the first groups have it.
	Counts []int64 `json:"counts,omitempty"`

	sizes trend.Series
}

// NewDescriptorReport words a result.
func NewDescriptorReport(result *rules.Result) *DescriptorReport {
	all := &result.Descriptors
	r := &DescriptorReport{
		Process: result.Info.Process, Duration: all.Open.Span(), Total: all.Open.Last(), Limit: all.Limit, Growth: all.Open.Change(),
		Findings: findingsOf(result, Target{}), Groups: []*DescriptorGroup{},
	}
	for _, g := range all.Groups {
		if g.Now.Open == 0 {
			continue
		}
		shown := &DescriptorGroup{
			Kind: g.Target.Kind, Name: g.Target.Name, Inbound: g.Target.Inbound, State: g.State, Count: g.Now.Open, Growth: g.Sizes.Change(),
			PerSecond: g.Sizes.PerSecond(), Growing: g.Sizes.Grows(threshold.DescriptorGrowth), Unread: g.Now.Unread, Quiet: g.Now.Quiet, Unanswered: g.Now.Unanswered,
			sizes: g.Sizes,
		}
		for _, leak := range result.Leaks {
			if leak.Sites != nil && slices.Contains(leak.Groups, g) && g.Swing() > 0 {
				shown.OpenedBy = &leak.Sites[0].Stack.Place
			}
		}
		r.Groups = append(r.Groups, shown)
	}
	slices.SortStableFunc(r.Groups, func(a, b *DescriptorGroup) int {
		if a.Growing && b.Growing {
			return cmp.Compare(b.Growth, a.Growth)
		}
		return model.CompareBools(b.Growing, a.Growing)
	})
	for _, p := range all.Open {
		r.Times = append(r.Times, time.Unix(0, p.At).UTC())
	}
	for _, g := range r.Groups[:min(len(r.Groups), maxListed)] {
		for _, p := range g.sizes {
			g.Counts = append(g.Counts, p.Value)
		}
	}
	notes := notesOn(result.Model)
	notes.add(!result.Info.Takes(event.DescriptorsProvider) && result.Info.Origin() == "", "Record with %s among the providers, and go.sched for the lines that open them.", event.DescriptorsProvider)
	for _, u := range result.Unknown {
		notes.add(len(all.Open) > 0, "Cannot tell %s: %s", u.Kind, lackWords[u.Lacks])
	}
	r.Notes, r.Summary = notes, r.summary(len(all.Open))
	return r
}

func (r *DescriptorReport) summary(looks int) string {
	open := fmt.Sprintf("%s open, of the %s that may be", are(r.Total, "descriptor"), words.Number(r.Limit))
	switch {
	case len(r.Findings) > 0:
		return r.Findings[0].Summary
	case looks == 0:
		return "Cannot tell which descriptors are open: this recording has no list of them."
	case looks < trend.MinPoints || r.Duration < threshold.ShortestWatch:
		return open + ". They were watched too briefly to tell whether they leak."
	}
	return fmt.Sprintf("Nothing stands out: %s, and in %s no group of them leaked.", open, words.Duration(r.Duration))
}

// WriteText writes the findings, and then the groups.
func (r *DescriptorReport) WriteText(w io.Writer) error {
	var p page
	p.findings(r.Summary, r.Findings)
	if len(r.Groups) == 0 {
		p.line("This is %s.", words.Process(r.Process))
	} else {
		p.line("%s: %s, %+d in %s.", words.Process(r.Process), words.Count(r.Total, "descriptor"), r.Growth, words.Duration(r.Duration))
		p.heading(fmt.Sprintf("%8s %7s  %-5s %-14s %s", "count", "growth", "kind", "state", "what"))
	}
	for i, g := range r.Groups {
		if i >= maxListed && !g.Growing {
			p.line("%s more; format=json has them.", words.Count(len(r.Groups)-i, "group"))
			break
		}
		p.line("%8s %+7d  %-5s %-14s %s", words.Number(g.Count), g.Growth, g.Kind, g.State, g.what())
	}
	if len(r.Groups) > 0 && len(r.Notes) > 0 {
		p.line("")
	}
	p.lines(r.Notes)
	return p.flush(w)
}

func (g *DescriptorGroup) what() string {
	name := g.Name
	switch {
	case name == "" || g.Kind == event.DescriptorFile || g.Kind == event.DescriptorOther:
	case g.State == event.StateListening:
		name = "on " + name
	case g.Inbound:
		name = "clients on " + name
	default:
		name = "to " + name
	}
	counted := func(n int64, what string) string { return when(n > 0, words.Number(n)+" "+what) }
	return strings.TrimSpace(name + bracketed(
		when(g.Growing, "growing"), counted(g.Quiet, "quiet"), counted(g.Unread, "with unread data"), when(!g.Inbound, counted(g.Unanswered, "unanswered")),
		when(g.OpenedBy != nil, fmt.Sprint("opened by ", g.OpenedBy)),
	))
}
