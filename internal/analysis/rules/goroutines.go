package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Goroutines is a group, and what is suspect about it. A healthy wait looks just like a leaked
// one, so a long wait alone means nothing: a group is suspect by its growth, by its kind of
// wait, or by a request behind it.
type Goroutines struct {
	*model.Group
	// Rise is the end of its sizes in which it grows, or nil.
	Rise trend.Series
	// Stuck says that some never moved, in a kind of wait that should end.
	Stuck bool
	// Idle says that they only wait for work.
	Idle bool
	// Hang is the worst that they are in, or nil.
	Hang *Hang
	// Queued is how many have long waited for a database's connection, and QueuedFor the longest wait.
	Queued    int64
	QueuedFor time.Duration
}

// Change returns the sizes that the group's growth is told by.
func (g *Goroutines) Change() trend.Series {
	if g.Rise != nil {
		return g.Rise
	}
	return g.Sizes
}

// AwaitsBody reports whether each waits for the body of an HTTP response to be read or closed.
func (g *Goroutines) AwaitsBody() bool {
	return g.State == frames.Select && g.Stack.Has(frames.ReadsResponses)
}

func (g *Goroutines) isLocked() bool { return g.Stuck && g.State == frames.Mutex }

// keepsConnection reports whether each is one of the goroutines that a server or a client has for a connection.
func (g *Goroutines) keepsConnection() bool {
	system := g.Stack.Library.System
	transport := g.Stack.Has(frames.AwaitsTraffic) || system == frames.SystemHTTP || system == frames.SystemGRPC
	return transport && !g.Serving() && !g.AwaitsBody() && g.Stack.Idleness(g.State) == frames.AlwaysIdle
}

func (f *Facts) judgeGoroutines() {
	for _, group := range f.Census.Groups {
		g := &Goroutines{Group: group}
		g.Rise, g.Stuck = g.rise(), g.isStuck(f.Model) && !f.isInMovingQueue(group)
		f.Goroutines = append(f.Goroutines, g)
	}
	f.Hangs = f.findHangs()
	f.markPoolQueues()
	f.Locks = hungLocks(f.Model, f.Goroutines)
	for _, g := range f.Goroutines {
		idleness := g.Stack.Idleness(g.State)
		g.Idle = g.Rise == nil && !g.Stuck && (idleness == frames.AlwaysIdle || idleness == frames.Looping)
	}
	slices.SortStableFunc(f.Goroutines, moreSuspect)
}

func moreSuspect(a, b *Goroutines) int {
	return cmp.Or(
		model.CompareBools(b.isLocked(), a.isLocked()), model.CompareBools(b.Rise != nil, a.Rise != nil),
		model.CompareBools(b.Stuck && b.Rise == nil, a.Stuck && a.Rise == nil), model.CompareBools(a.Idle, b.Idle), cmp.Compare(b.Count(), a.Count()),
	)
}

func (g *Goroutines) rise() trend.Series {
	// Where many leave, a rising number is load and not a leak. A loop of the user's
	// that wakes and waits again has not left.
	gone := g.Left
	if !g.Serving() && g.Stack.IsUsers() {
		gone -= g.Returned
	}
	least := int64(threshold.GoroutineGrowth)
	if g.keepsConnection() { // they pile up after every start, until the first of them idle out
		least = threshold.ConnectionLeak
	}
	return g.Sizes.Rise(max(least, gone/2))
}

func (g *Goroutines) isStuck(m *model.Model) bool {
	census := &m.Census
	watched := census.Watched.Length()
	// A job has no handler's frame to say that its wait should end. A look at the waits can tell more of one.
	job := m.Waits.Look == nil && !g.Serving() && g.State == frames.Receive && len(g.Requests) > 0
	switch {
	case !g.ShouldEnd() && !job, g.isIdleStream(m):
		return false
	case watched == 0:
		// A count cannot tell the same goroutines from others at the same place, but a
		// busy place has fewer of them now and then.
		neverFalls := slices.IsSortedFunc(g.Sizes, func(a, b trend.Point) int { return cmp.Compare(a.Value, b.Value) })
		return g.State == frames.Mutex && m.Waits.Look == nil && !m.Limits.OutOfTime && // on a starved process any mutex may have a growing queue
			len(g.Sizes) >= trend.MinPoints && g.Sizes.Span() >= threshold.ShortestWatch && neverFalls && g.Sizes[len(g.Sizes)/2].Value > 0
	case watched < threshold.ShortestWatch, g.othersPassed(m):
		return false
	case census.Glimpsed || job:
		return g.isLongStuck(m)
	}
	return g.Unmoved > 0
}

// othersPassed reports whether others have had their turn at a mutex since the longest wait for it began.
func (g *Goroutines) othersPassed(m *model.Model) bool {
	watched := m.Census.Watched
	return g.State == frames.Mutex && g.LastLeft > watched.To-int64(g.Longest)+int64(threshold.Of(threshold.PassedShare, watched.Length()))
}

// isLongStuck reports whether the longest wait is past what a request that is only slow would take.
func (g *Goroutines) isLongStuck(m *model.Model) bool {
	// Where only the end was read, a handler that is older than the whole recording is as good a sign.
	return isLong(m, g.Longest) || g.Earlier > 0 && m.Census.Glimpsed && m.Census.Counts < trend.MinPoints
}

func isLong(m *model.Model, wait time.Duration) bool {
	return wait >= threshold.ShortestWatch && (wait >= threshold.StuckAfter || wait.Seconds() >= threshold.StuckShare*m.Covered().Length().Seconds())
}

// isIdleStream reports whether the handlers are streams with nothing to send.
func (g *Goroutines) isIdleStream(m *model.Model) bool {
	waitsForMore := slices.Contains([]frames.State{frames.Receive, frames.Select, frames.Sleep, frames.Sync}, g.State) && !g.Stack.AtPool
	return g.Serving() && waitsForMore && len(g.Requests) == 0 && len(g.Routes) > 0 &&
		slices.ContainsFunc(m.Endpoints, func(e *model.Endpoint) bool { return e.OpenStreams > 0 && e.Key.Name == g.Routes[0].Route })
}

// culprits returns where a group waits and is started, after the user's line that a library started it for.
func (g *Goroutines) culprits() []Culprit {
	if g.Origin != nil {
		return guessed(g.Origin.Place, g.At, g.StartedBy)
	}
	return guessed(g.At, g.StartedBy)
}

// Growing is a group of goroutines that grows steadily.
type Growing struct{ *Goroutines }

// GrowingTotal is growth that only the counters show.
type GrowingTotal struct{ Rise trend.Series }

func growingGoroutines(f *Facts) (found []*Finding) {
	var handlerGrowth int64
	var openBodies bool
	for _, g := range f.Goroutines {
		if g.Serving() {
			handlerGrowth += g.Change().Change()
		}
		openBodies = openBodies || g.Rise != nil && g.AwaitsBody()
	}
	for _, g := range f.Goroutines {
		growth := g.Rise.Change()
		switch {
		case g.Rise == nil, g.isLocked(), f.followsDescriptors(g), f.queuesUp(g), g.Hang != nil && !g.Hang.isLeak() && g.State != frames.Send:
		case g.Serving() && (g.Stuck || !g.ShouldEnd() || slices.ContainsFunc(f.Slow, func(s *SlowGroup) bool { return !s.Minor })):
			// They are long polls, or pile up for a reason that another rule gives.
		case !g.Serving() && !g.Stack.IsUsers() && handlerGrowth >= growth/threshold.HelpersPerHandler, openBodies && g.keepsConnection():
			// A handler, and a response's body, each have a goroutine or two of the library's beside them.
		default:
			found = append(found, &Finding{
				Severity: warningIf(growth >= threshold.GoroutineLeak && !g.Serving()), Basis: Measured, Key: CauseKey{Func: g.At.Func},
				Fault: Growing{g}, At: g.At, Culprits: g.culprits(),
			})
		}
	}
	if f.has(SawGoroutines) || !f.has(TwoReadings) {
		return found
	}
	rise := f.Counters.Series(func(r model.Reading) int64 { return r.Goroutines - threshold.GoroutinesPerRequest*max(r.InFlight, 0) }).Rise(threshold.UnplacedGoroutineLeak)
	if rise == nil {
		return nil
	}
	return []*Finding{{Severity: Warning, Basis: Measured, Fault: GrowingTotal{rise}}}
}
