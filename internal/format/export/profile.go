package export

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// mode is what a profile measures. When none is asked for, the greatest that the
// recording has is shown.
type mode int

const (
	modeEvents mode = iota
	modeWall
	modeCPU
)

var modes = [...]struct{ name, provider, title string }{
	modeEvents: {"events", "", "Events"},
	modeWall:   {"wall", "go.wall", "Wall-clock time"},
	modeCPU:    {"cpu", "go.cpu", "CPU time"},
}

// profile is a recording, added up.
type profile struct {
	*table
	mode         mode
	info         event.Info // Start and End are set if any record was read
	notes        []string
	count, total int64 // samples, and nanoseconds or events
}

// sample is a record on its way into the table.
type sample struct {
	stack        int
	folded       bool
	weight       int64
	labels       []event.Label
	route, state string
}

// profiler builds a profile.
type profiler struct {
	profile
	options    Options
	chosen     bool // the mode was asked for
	funcRegexp *regexp.Regexp
	withLabels bool

	stacks  cache[stackKey, stackEntry]
	routes  routeJoin
	scratch []event.Label

	seen              [len(modes)]bool
	losses            losses
	first, last       int64
	idle, filteredOut int64 // weights
}

type stackKey struct {
	stack  *event.Stack
	schema *event.Schema
}

type stackEntry struct {
	id             int
	folded, wanted bool
}

// profileFormat makes a format from a function that renders a profile.
func profileFormat(withLabels bool, render func(io.Writer, *profile, Options) error) func(io.Writer, event.Reader, Options) error {
	return func(w io.Writer, src event.Reader, o Options) error {
		p, err := readProfile(src, o, withLabels)
		if err != nil {
			return err
		}
		o.tell(p.notes)
		return render(w, p, o)
	}
}

func readProfile(src event.Reader, o Options, withLabels bool) (*profile, error) {
	b := &profiler{options: o, withLabels: withLabels, chosen: o.Mode != ""}
	m, err := parseMode(o.Mode)
	if err != nil {
		return nil, err
	}
	b.funcRegexp, _ = regexp.Compile(o.Func) // "(*T).Get" is no expression, and still good as text
	unused := memory.Meter{Account: o.Memory}
	b.table, b.stacks.Account = newTable(unused, unused), o.CacheMemory
	b.routes = routeJoin{emit: b.commit, waitingBytes: unused, recentBytes: unused, olderBytes: unused}
	b.restart(m)
	for {
		r, err := src.Next()
		switch {
		case err == nil:
			b.add(r)
		case errors.Is(err, io.EOF):
			return &b.profile, b.finish(src.Info())
		case !errors.Is(err, event.ErrIdle):
			return nil, err
		}
	}
}

func parseMode(name string) (mode, error) {
	for m := range modes {
		if name == "" || strings.EqualFold(name, modes[m].name) {
			return mode(m), nil
		}
	}
	return 0, fault.Invalid.Errorf("unknown mode %q: use cpu, wall or events", name)
}

// restart drops what was added up, since something better to show has turned up.
func (b *profiler) restart(m mode) {
	b.profile = profile{table: newTable(b.stackBytes, b.labelBytes), mode: m}
	b.stacks.entries = nil
	b.routes.waiting = nil
	b.idle, b.filteredOut = 0, 0
}

func (b *profiler) add(r *event.Record) {
	if !r.Schema.IsEvent() {
		b.losses.add(r)
		return
	}
	b.first, b.last = min(cmp.Or(b.first, r.When()), r.When()), r.Time
	m, s := modeEvents, sample{weight: 1}
	if r.Schema.IsSample() {
		m, s.weight = modeCPU, max(0, r.Weight())
		if r.Schema.Measure == event.MeasureWall {
			m = modeWall
		}
	}
	b.seen[m] = true
	if m > b.mode && !b.chosen {
		b.restart(m)
	}
	joining := b.withLabels || b.options.Route != "" || len(b.options.Labels) > 0
	if r.Ends && joining {
		b.routes.end(r)
	}
	if m != b.mode {
		return
	}
	if m == modeWall {
		s.state = textField(r, "state")
	}
	stack := b.stackOf(r)
	if !stack.wanted || !b.hasLabels(r, s.state) {
		b.filteredOut += s.weight
		return
	}
	if m == modeWall && !b.options.ShowIdle && isIdle(r) {
		b.idle += s.weight
		return
	}
	s.stack, s.folded, s.labels, s.route = stack.id, stack.folded, r.Labels, r.Label(event.RouteLabel)
	if joining {
		b.routes.add(r.Activity, s)
	} else {
		b.commit(s)
	}
}

// stackOf enters r's stack in the table, if the function filter wants it. An
// event is shown as a leaf on top of the stack that wrote it.
func (b *profiler) stackOf(r *event.Record) stackEntry {
	key := stackKey{r.Stack, r.Schema}
	e, ok := b.stacks.entries[key]
	if ok {
		return e
	}
	var frames []event.Frame
	if r.Stack != nil {
		frames = r.Stack.Frames
	}
	if b.mode == modeEvents {
		frames = append([]event.Frame{{Func: r.Schema.Provider + "/" + r.Schema.Name}}, frames...)
	} else if len(frames) == 0 {
		frames = []event.Frame{{Func: "[no stack]"}}
	}
	e.wanted = slices.ContainsFunc(frames, func(f event.Frame) bool {
		return strings.Contains(f.Func, b.options.Func) || b.funcRegexp != nil && b.funcRegexp.MatchString(f.Func)
	})
	if e.wanted {
		e.id, e.folded = b.stack(frames)
	}
	b.stacks.put(key, e, framesSize(frames))
	return e
}

// hasLabels tests every label but the route, which may not be known yet. A
// sample's state and activity count as labels.
func (b *profiler) hasLabels(r *event.Record, state string) bool {
	for _, want := range b.options.Labels {
		got := r.Label(want.Key)
		switch {
		case want.Key == event.RouteLabel:
			continue
		case got == "" && want.Key == "state":
			got = state
		case got == "" && (want.Key == "activity" || want.Key == activityLabel):
			got = strconv.FormatUint(r.Activity, 10)
		}
		if got != want.Value {
			return false
		}
	}
	return true
}

// activityLabel has a new value for each request, so it is never added up by.
const activityLabel = "diag.activity"

func (b *profiler) hasRoute(route string) bool {
	for _, want := range b.options.Labels {
		if want.Key == event.RouteLabel && !sameRoute(want.Value, route) {
			return false
		}
	}
	return b.options.Route == "" || sameRoute(b.options.Route, route)
}

// sameRoute lets either side leave out the method of "GET /orders".
func sameRoute(a, b string) bool {
	return a == b || strings.HasSuffix(a, " "+b) || strings.HasSuffix(b, " "+a)
}

func (b *profiler) commit(s sample) {
	if !b.hasRoute(s.route) {
		b.filteredOut += s.weight
		return
	}
	labels := b.scratch[:0]
	if b.withLabels {
		for _, l := range s.labels {
			if l.Key == "state" {
				s.state = "" // the host's own label wins
			}
			if l.Key != activityLabel && l.Key != event.RouteLabel {
				labels = append(labels, l)
			}
		}
		for _, l := range [...]event.Label{{Key: event.RouteLabel, Value: s.route}, {Key: "state", Value: s.state}} {
			if l.Value != "" {
				labels = append(labels, l)
			}
		}
		b.scratch = labels
	}
	b.table.add(s.stack, labels, s.weight)
	b.count++
	b.total += s.weight
	if s.folded {
		b.foldedStacks++
	}
}

func (b *profiler) finish(info event.Info) error {
	b.routes.flush()
	// An idle process gives no samples, and then the true profile is an empty one.
	sampled := b.seen
	for _, m := range []mode{modeWall, modeCPU} {
		sampled[m] = sampled[m] || strings.Contains(strings.ToLower(info.Providers), modes[m].provider)
		if sampled[m] && !b.chosen && !b.seen[modeWall] && !b.seen[modeCPU] {
			b.restart(m)
		}
	}
	other := modeCPU + modeWall - b.mode
	if b.mode != modeEvents && !sampled[b.mode] && b.seen[other] {
		return fault.Invalid.Errorf("this recording has no %s samples: ask for mode %s, or record with the provider %s",
			modes[b.mode].name, modes[other].name, modes[b.mode].provider)
	}
	info.Start = cmp.Or(info.Start, b.first)
	info.End = max(cmp.Or(info.End, b.last), info.Start)
	b.info = info
	b.notes = append(event.Texts(info.Notes), b.losses.notes()...)
	b.explain()
	return nil
}

// explain adds a note for everything that the profile leaves out.
func (b *profiler) explain() {
	note := func(when bool, format string, args ...any) {
		if when {
			b.notes = append(b.notes, fmt.Sprintf(format, args...))
		}
	}
	note(b.mode == modeEvents && !b.chosen,
		"The recording has no samples, so this counts its events. Record go.cpu or go.wall to see where time goes.")
	note(b.mode != modeEvents && !b.seen[b.mode],
		"There are no %s samples in this span: the process was idle, the span is too short, or that provider was off.", modes[b.mode].provider)
	note(b.mode == modeCPU && b.seen[modeWall] && !b.chosen, "The recording also has wall-clock samples; mode=wall shows them.")
	note(b.idle > 0, "Goroutines that were idle throughout are hidden (%s); showIdle=true shows them.", b.amount(b.idle))
	note(b.filteredOut > 0, "The filter (%s) keeps %s of %s.", b.options.filter(), b.amount(b.total), b.amount(b.total+b.filteredOut))
	note(b.foldedStacks > 0, "There were too many distinct stacks for the memory allowed: %d samples lost their callers and are under %s. Filter, or cut a shorter range.",
		b.foldedStacks, foldedFunc)
	note(b.foldedLabels > 0, "There were too many distinct labels for the memory allowed: %d samples lost some of theirs. Filter by a label, or cut a shorter range.",
		b.foldedLabels)
}

// amount writes a weight in the profile's unit.
func (p *profile) amount(weight int64) string {
	if p.mode == modeEvents {
		return strconv.FormatInt(weight, 10)
	}
	return ShortDuration(time.Duration(weight))
}

// title names the measure and the process.
func (p *profile) title() string {
	title := modes[p.mode].title
	if process := p.info.Process; process.Name != "" {
		title += fmt.Sprintf(" of %s (pid %d on %s)", process.Name, process.PID, process.Host)
	}
	return Printable(title)
}

// summary gives the totals and the span.
func (p *profile) summary() string {
	text := fmt.Sprintf("%s in %d samples", p.amount(p.total), p.count)
	if p.mode == modeEvents {
		text = fmt.Sprintf("%d events", p.total)
	}
	span := p.info.End - p.info.Start
	if span <= 0 {
		return text
	}
	text += fmt.Sprintf(", over %s from %s", ShortDuration(time.Duration(span)), time.Unix(0, p.info.Start).UTC().Format(time.RFC3339))
	if p.mode == modeCPU {
		text += fmt.Sprintf(" (%.2f cores)", float64(p.total)/float64(span))
	}
	return text
}

// losses counts the events that a recording says it lacks.
type losses struct{ dropped, evicted uint64 }

func (l *losses) add(r *event.Record) {
	if count, cause := r.Lost(); cause == event.CauseEvicted {
		l.evicted += count
	} else {
		l.dropped += count
	}
}

func (l *losses) notes() (notes []string) {
	if l.dropped > 0 {
		notes = append(notes, fmt.Sprintf("%d events were dropped before they were collected, so totals may be low. A larger buffer may help.", l.dropped))
	}
	if l.evicted > 0 {
		notes = append(notes, fmt.Sprintf("%d events were evicted before they were read, so part of the span is missing. A larger retain keeps more.", l.evicted))
	}
	return notes
}
