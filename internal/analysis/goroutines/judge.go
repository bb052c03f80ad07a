package goroutines

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

const (
	// leastGrowth is the fewest new goroutines that make a group a growing one.
	leastGrowth = 3
	// shortestWatch is the least time over which not moving means anything.
	shortestWatch = 900 * time.Millisecond
	// longEnough is a wait that counts as unmoved, however long the recording.
	longEnough = 5 * time.Second
	// maxGroups bounds a report. The smallest groups are left out.
	maxGroups = 500
)

// Read reports on the goroutines in a range of a recording. Its tables are charged to account.
func Read(ctx context.Context, src event.Source, span event.Range, account *memory.Account) (*Report, error) {
	r, done, err := src.Read(ctx, event.ReadOptions{Range: span})
	if err != nil {
		return nil, err
	}
	defer done()
	counts := NewCounts(r.Info().Process, account)
	for record, err := range event.Records(r) {
		if err != nil {
			return nil, err
		}
		counts.Add(record)
	}
	return counts.WithTrace(ctx, src, span, r.Info())
}

// Report judges by the counts alone.
func (c *Counts) Report(info event.Info) *Report { return c.judge(info, &histories{}) }

// WithTrace judges by the counts and by the recording's execution trace. Call it once.
func (c *Counts) WithTrace(ctx context.Context, src event.Source, span event.Range, info event.Info) (*Report, error) {
	h, err := c.follow(ctx, src, span)
	if err != nil {
		return nil, err
	}
	if h.counting {
		c.times = h.ends
	}
	return c.judge(info, h), nil
}

func (c *Counts) judge(info event.Info, h *histories) *Report {
	r := &Report{Process: info.Process, Groups: []*Group{}, Counts: len(c.times), Traced: h.watched() > 0}
	if len(c.times) > 0 {
		r.Duration = time.Duration(c.times[len(c.times)-1] - c.times[0])
	}
	for _, t := range c.byKey {
		sizes := t.sizes(c.times)
		r.Total, r.Growth = r.Total+sizes.Last(), r.Growth+sizes.Change()
		if sizes.Last() > 0 {
			r.Groups = append(r.Groups, c.describe(t, sizes, h))
		}
	}
	slices.SortFunc(r.Groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Summary, b.Summary))
	})
	markCompanions(r.Groups)
	r.Deadlock = deadlockOf(r)
	r.Notes = c.notes(r, info, h)
	r.Groups = r.Groups[:min(len(r.Groups), maxGroups)]
	r.Summary = r.summary()
	return r
}

func (c *Counts) describe(t *tally, sizes trend.Series, h *histories) *Group {
	traits := frames.TraitsOf(t.stack)
	idleness := c.program.Idleness(t.stack, t.state)
	g := &Group{
		tally: t, Count: sizes.Last(), Growth: sizes.Change(), PerSecond: sizes.PerSecond(), State: t.state.String(),
		Serving: traits.Has(frames.Handler), AtLeast: t.longest, Unmoved: min(t.unmoved, sizes.Last()), Left: t.left,
		At: words.FrameOf(c.program.Place(t.stack)), Library: c.program.Site(t.stack).Library.Name,
		Entry: words.FrameOf(entryOf(c.program, t.stack)), Stack: words.StackOf(c.program, t.stack),
	}
	if t.state == frames.Mutex {
		g.At = words.FrameOf(c.lockLine(t.stack))
	} else if c.program.Site(t.stack).Index < 0 {
		g.At = words.FrameOf(entryOf(c.program, t.stack))
	}
	// Where many leave, a rising number is load and not a leak.
	// One that wakes for a tick and waits again has not left.
	gone := t.left
	if !g.Serving && g.IsUsers() {
		gone -= t.returned
	}
	rise := sizes.Rise(max(leastGrowth, gone/2))
	if g.Growing = rise != nil; g.Growing {
		g.Growth, g.PerSecond = rise.Change(), rise.PerSecond()
	}
	g.Stuck = c.isStuck(g, sizes, h)
	g.Idle = !g.Growing && !g.Stuck && (idleness == frames.AlwaysIdle || idleness == frames.Looping)

	for route, count := range t.routes {
		g.Routes = append(g.Routes, Route{route, count})
	}
	slices.SortFunc(g.Routes, func(a, b Route) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Route, b.Route)) })
	if len(t.starters) > 0 {
		g.StartedBy = new(words.FrameOf(slices.MaxFunc(slices.Collect(maps.Keys(t.starters)), func(a, b event.Frame) int {
			return cmp.Or(cmp.Compare(t.starters[a], t.starters[b]), cmp.Compare(a.Func, b.Func), cmp.Compare(a.Line, b.Line))
		})))
	}
	g.Summary = g.summary(rise.Span())
	return g
}

// markCompanions finds the goroutines that write to the connections of open response bodies.
func markCompanions(groups []*Group) {
	if !slices.ContainsFunc(groups, func(g *Group) bool { return g.Growing && g.AwaitsBody() }) {
		return
	}
	for _, g := range groups {
		traits := frames.TraitsOf(g.stack)
		g.companion = g.state == frames.Select && traits.Has(frames.Transport) && traits.Has(frames.AwaitsTraffic) && !g.AwaitsBody()
	}
}

// lockLine returns the line that locks, or the user's way to it if that is in a library.
func (c *Counts) lockLine(stack []event.Frame) event.Frame {
	if f := frames.LockCaller(stack); c.program.Owner(f) == frames.User {
		return f
	}
	return c.program.Place(stack)
}

// isStuck reports whether some of a group never moved, in a kind of wait that should end.
func (c *Counts) isStuck(g *Group, sizes trend.Series, h *histories) bool {
	if !c.shouldEnd(g) {
		return false
	}
	if h.watched() == 0 {
		// A count cannot tell the same goroutines from others at the same place, but a
		// busy place has fewer of them now and then.
		neverFalls := slices.IsSortedFunc(sizes, func(a, b trend.Point) int { return cmp.Compare(a.Value, b.Value) })
		return g.state == frames.Mutex && len(sizes) >= trend.MinPoints && sizes.Span() >= shortestWatch && neverFalls && sizes[len(sizes)/2].Value > 0
	}
	if g.state == frames.Mutex && g.lastLeft > h.to-int64(g.longest)+int64(h.watched()/10) {
		return false // others have had their turn since
	}
	return h.watched() >= shortestWatch && g.unmoved > 0
}

// shouldEnd reports whether a group's kind of wait is one that a healthy program keeps short.
func (c *Counts) shouldEnd(g *Group) bool {
	stack := g.stack
	inner := stack // what the user's code called
	if i := c.program.Site(stack).Index; i >= 0 {
		inner = stack[:i]
	}
	switch {
	case !g.Serving && frames.TraitsOf(inner).Has(frames.AwaitsTraffic):
		return false // even in a mutex, as when several goroutines accept on one listener
	case g.state == frames.Mutex:
		return true
	case g.Serving:
		return g.state != frames.Running && !c.program.IsLongPoll(stack, g.state)
	}
	// A receiver may only be idle. A sender has something that nobody takes.
	return g.state == frames.Send && g.left == 0
}

// rank orders the groups, the most suspect highest.
func (g *Group) rank() int {
	switch {
	case g.Stuck && g.state == frames.Mutex:
		return 4
	case g.Growing:
		return 3
	case g.Stuck:
		return 2
	case g.Idle:
		return 0
	}
	return 1
}

// IsDeadlocked reports whether the group is part of the report's Deadlock.
func (g *Group) IsDeadlocked() bool { return g.Stuck && g.state == frames.Mutex }

// IsUsers reports whether the group has any of the user's code on its stack.
func (g *Group) IsUsers() bool {
	return slices.ContainsFunc(g.Stack, func(f words.Frame) bool { return f.User })
}

// IsReceiving reports whether the group waits on one channel, with no other way out.
func (g *Group) IsReceiving() bool { return g.state == frames.Receive }

// AwaitsBody reports whether each of the group waits for the body of an HTTP response to be read or closed.
func (g *Group) AwaitsBody() bool {
	return g.state == frames.Select && frames.TraitsOf(g.stack).Has(frames.ReadsResponses)
}

// IsCompanion reports whether the group only grows along with another, which tells of the cause.
func (g *Group) IsCompanion() bool { return g.companion }

// IsInSyscall reports whether each of the group occupies a thread while it waits.
func (g *Group) IsInSyscall() bool { return g.state == frames.Syscall }

// MayBeStuck reports whether the execution trace could show any group to be stuck or
// leaking. If not, reading it would add nothing to a diagnosis.
func (c *Counts) MayBeStuck() bool {
	if len(c.times) == 0 {
		return true
	}
	for _, t := range c.byKey {
		sizes := t.sizes(c.times)
		lately := sizes[len(sizes)-1:]
		for i := len(sizes) - 1; i >= 0 && lately.Span() < min(sizes.Span()/3, longEnough/2); i-- {
			lately = sizes[i:]
		}
		always := !slices.ContainsFunc(lately, func(p trend.Point) bool { return p.Value == 0 })
		suspect := len(t.routes) > 0 && t.state == frames.Receive || c.shouldEnd(&Group{tally: t, Serving: frames.TraitsOf(t.stack).Has(frames.Handler)})
		if always && suspect || sizes.Grows(leastGrowth) {
			return true
		}
	}
	return false
}

func deadlockOf(r *Report) *Deadlock {
	d := &Deadlock{Guess: !r.Traced}
	var routes []string
	var atLeast time.Duration
	for _, g := range r.Groups {
		if !g.IsDeadlocked() {
			continue
		}
		i := slices.IndexFunc(d.Locks, func(l Lock) bool { return l.Frame == g.At })
		if i < 0 {
			i, d.Locks = len(d.Locks), append(d.Locks, Lock{Frame: g.At})
		}
		d.Locks[i].Count += g.Count
		routes, atLeast = append(routes, g.RouteNames()...), max(atLeast, g.AtLeast)
	}
	if len(d.Locks) == 0 {
		return nil
	}
	slices.Sort(routes)
	d.Summary = d.summary(cmp.Or(atLeast, r.Duration), slices.Compact(routes))
	return d
}
