package profile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Options choose what is added up. The zero value is the default view.
type Options struct {
	// Mode is the name of a measure, or "events", which counts events by name and stack.
	// If empty, it is the first of [Modes] that the recording has.
	Mode string
	// Labels keeps the samples that carry all of these.
	Labels []event.Label
	// Route keeps the samples of one route, path or shape of paths, with or without its method.
	Route string
	// Func keeps the stacks with a function whose name holds this text, or
	// matches it as a regular expression.
	Func string
	// ShowIdle keeps the goroutines that did nothing but wait.
	ShowIdle bool
	// ByLabels gives each set of labels a row of its own. The route is one of them.
	ByLabels bool
	// Memory, if set, is asked before tables grow, and a refusal is taken as their
	// bound. The caller closes it when it is done with the profile.
	Memory *memory.Account
	// CacheMemory is Memory for caches, where a refusal costs time and never detail.
	CacheMemory *memory.Account
}

// Sum is a profile in the making.
type Sum struct {
	options     Options
	matchesFunc func(string) bool
	needsRoutes bool

	table   *table
	stacks  memory.Cache[stackKey, stackEntry]
	routes  routeJoin
	levels  Levels
	scratch []event.Label

	seen              []event.Measure // of samples
	losses            Losses
	first, last       int64
	lastWall          int64 // when the last wall sample was taken
	idle, filteredOut int64 // weights
	routed, routeless bool  // a sample had a route; one had none
}

// sample is a record on its way into the table.
type sample struct {
	stack           int
	folded, onRoute bool
	count, weight   int64
	labels          []event.Label
	route, state    string
}

type stackKey struct {
	stack  *event.Stack
	schema *event.Schema
}

type stackEntry struct {
	id             int
	folded, wanted bool
}

// Read adds up what src has left.
func Read(src event.Reader, o Options) (*Profile, error) {
	if o.Mode == "" && slices.ContainsFunc(src.Info().Notes, func(n event.Note) bool { return n.Topic == event.TopicShowsLive }) {
		o.Mode = event.MeasureLive.Name
	}
	s, err := NewSum(o)
	if err != nil {
		return nil, err
	}
	for r, err := range event.Records(src) {
		if err != nil {
			return nil, err
		}
		s.Add(r)
	}
	return s.Finish(src.Info())
}

// NewSum returns an empty sum. It fails only for a Func that costs too much.
func NewSum(o Options) (*Sum, error) {
	matches, err := o.funcMatcher()
	if err != nil {
		return nil, err
	}
	o.Mode = strings.ToLower(o.Mode)
	s := &Sum{options: o, matchesFunc: matches, needsRoutes: o.ByLabels || o.Route != "" || len(o.Labels) > 0}
	unused := memory.Meter{Account: o.Memory}
	s.table, s.stacks.Account, s.levels.Account = newTable(unused, unused), o.CacheMemory, o.Memory
	s.routes = routeJoin{emit: s.commit, want: o.Route, waitingBytes: unused, recentBytes: unused, olderBytes: unused}
	s.restart(modeOf(cmp.Or(o.Mode, MeasureEvents.Name)).Measure)
	return s, nil
}

// restart drops what was added up, in order to add up another measure.
func (s *Sum) restart(m event.Measure) {
	s.table = newTable(s.table.stackBytes, s.table.labelBytes)
	s.table.Measure = m
	s.stacks.Entries, s.routes.waiting = nil, nil
	s.idle, s.filteredOut, s.routed, s.routeless = 0, 0, false, false
}

// Add takes the next record of a recording. Give it all of them: requests name the
// routes of samples, and losses become notes.
func (s *Sum) Add(r *event.Record) {
	if !r.Schema.IsEvent() {
		s.losses.Add(r)
		return
	}
	s.first, s.last = min(cmp.Or(s.first, r.When()), r.When()), r.Time
	if r.Ends && s.needsRoutes {
		s.routes.end(r)
	}
	measure := MeasureEvents
	if r.Schema.IsSample() {
		measure = r.Schema.Measure
		s.see(measure)
	}
	if measure != s.table.Measure {
		return
	}
	if measure == event.MeasureWall {
		s.lastWall = max(s.lastWall, r.When())
	}
	x := sample{count: 1, weight: 1}
	if r.Schema.IsSample() {
		x.count, x.weight = s.levels.Change(r)
		x.state = r.TextField("state")
	}
	stack := s.stackOf(r)
	switch {
	case !stack.wanted || !s.options.hasLabels(r, x.state):
		s.filteredOut += x.weight
		return
	case !s.options.ShowIdle && r.Schema.IsSample() && IsIdle(r):
		s.idle += x.weight
		return
	}
	if measure == event.MeasureWall {
		s.table.Longest = max(s.table.Longest, x.weight/max(r.IntField("goroutines", event.KindUint32), 1))
	}
	x.stack, x.folded, x.labels, x.route = stack.id, stack.folded, r.Labels, r.Label(event.RouteLabel)
	if s.needsRoutes {
		s.routes.add(r.Activity, x)
	} else {
		s.commit(x)
	}
}

// see notes the measure of a sample, and turns to it if it is the one to show.
func (s *Sum) see(m event.Measure) {
	const most = 64 // a damaged file may claim any number
	if len(s.seen) == most || slices.Contains(s.seen, m) {
		return
	}
	s.seen = append(s.seen, m)
	if asked := s.options.Mode; asked == m.Name && s.table.Count == 0 || asked == "" && preference(m) > preference(s.table.Measure) {
		s.restart(m)
	}
}

// stackOf enters r's stack in the table, if the function filter wants it. An
// event is shown as a leaf on top of the stack that wrote it.
func (s *Sum) stackOf(r *event.Record) stackEntry {
	key := stackKey{r.Stack, r.Schema}
	e, ok := s.stacks.Entries[key]
	if ok {
		return e
	}
	var stack event.Stack
	if r.Stack != nil {
		stack = *r.Stack
	}
	if !r.Schema.IsSample() {
		stack = event.Stack{Frames: append([]event.Frame{{Func: r.Schema.Provider + "/" + r.Schema.Name}}, stack.Frames...)}
	} else if len(stack.Frames) == 0 {
		stack.Frames = []event.Frame{{Func: "[no stack]"}}
	}
	e.wanted = slices.ContainsFunc(stack.Frames, func(f event.Frame) bool { return s.matchesFunc(f.Func) })
	if e.wanted {
		e.id, e.folded = s.table.stack(stack)
	}
	s.stacks.Put(key, e, stack.Size())
	return e
}

// commit adds a sample whose route is known, or never will be.
func (s *Sum) commit(x sample) {
	s.routed, s.routeless = s.routed || x.route != "" || x.onRoute, s.routeless || x.route == ""
	if !s.options.hasRoute(x) {
		s.filteredOut += x.weight
		return
	}
	labels := s.scratch[:0]
	if s.options.ByLabels {
		for _, l := range x.labels {
			if l.Key == "state" {
				x.state = "" // the host's own label wins
			}
			if l.Key != activityLabel && l.Key != event.RouteLabel {
				labels = append(labels, l)
			}
		}
		for _, l := range [...]event.Label{{Key: event.RouteLabel, Value: x.route}, {Key: "state", Value: x.state}} {
			if l.Value != "" {
				labels = append(labels, l)
			}
		}
		s.scratch = labels
	}
	s.table.add(x.stack, labels, x.count, x.weight)
	if x.folded {
		s.table.foldedStacks++
	}
}

// Finish returns the profile, given the recording's description as it stands at the end.
// It fails if the recording did not take the mode that was asked for, and has another.
func (s *Sum) Finish(info event.Info) (*Profile, error) {
	s.routes.flush()
	if s.options.Mode == "" && len(s.seen) == 0 {
		// An idle process gives no samples, and then the true profile is an empty one.
		if i := slices.IndexFunc(modes, func(m mode) bool { return info.TakesMeasure(m.Name) }); i >= 0 {
			s.restart(modes[i].Measure)
		}
	}
	p := s.table.Profile
	if name := p.Measure.Name; p.Measure != MeasureEvents && len(s.seen) > 0 && !slices.Contains(s.seen, p.Measure) && !info.TakesMeasure(name) {
		advice := "ask for mode " + s.seen[0].Name
		if provider := ProviderOf(name); provider != "" && info.Origin() == "" {
			advice += ", or record with the provider " + provider
		}
		return nil, fault.Invalid.Errorf("this recording has no %s samples: %s", name, advice)
	}
	if p.Measure.IsLevel() {
		p.Rows = slices.DeleteFunc(p.Rows, func(r Row) bool { return r.Weight == 0 })
	}
	info.Start = cmp.Or(info.Start, s.first)
	info.End = max(cmp.Or(info.End, s.last), info.Start)
	if s.lastWall != 0 { // the sample that stands for the end of a range lies outside it
		p.Longest = max(p.Longest, info.End-s.lastWall-int64(info.Unsampled))
	}
	p.Info, p.Idle = info, s.idle
	p.Omitted = s.omissions()
	return &p, nil
}
