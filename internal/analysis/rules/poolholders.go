package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// PoolHeld is a wait for a pool whose holders are known.
type PoolHeld struct {
	System string // as the integration names it, or ""
	Worst  *HoldingPlace
	Next   *HoldingPlace // nil unless another place had nearly as much
}

// PoolDrained is a wait for a pool that nobody gave anything back to.
type PoolDrained struct {
	// Older counts the transactions that began before the recording and stayed open.
	Older int
}

// HoldingPlace is the holds that were taken at one place.
type HoldingPlace struct {
	Longest *model.Hold
	// AtOnce is the most that it had at one time during the wait.
	AtOnce, Leaked int

	holds []*model.Hold
	time  time.Duration // that they overlap the wait, in all
}

// Holder is the code that took connections or began a transaction at one place. Answers give it as it is.
type Holder struct {
	At       model.Frame    `json:"at"`
	Stack    []model.Frame  `json:"stack,omitempty"`
	Count    int            `json:"count"`             // the most at once
	Duration time.Duration  `json:"durationNs"`        // of the longest
	Request  *model.Request `json:"request,omitempty"` // that had the longest
	// Leaked says that it still had them after its request had ended.
	Leaked bool `json:"leaked,omitempty"`
}

func holderOf(longest *model.Hold, count int, leaked bool) Holder {
	return Holder{longest.Stack.Place, longest.Stack.Frames, count, longest.Length(), longest.Request, leaked}
}

// dryPool says who had a pool's connections during a wait for one. Where an integration
// recorded that it is a fact, unlike what the trace alone can say.
func dryPool(f *Facts, _ *model.Delay, c Cause) (Cause, bool) {
	wait := c.Wait.Root()
	if wait.Kind != model.Pool {
		return c, false
	}
	// One pool that has run dry is one cause, whoever each request waited for.
	pool := f.poolOf(wait)
	c.key = CauseKey{Wait: model.Pool, Object: pool, Func: cmp.Or(wait.Library(), wait.At.Func)}
	if last := c.Wait.Last(); last != wait && last.Kind.HasPlace() || last.Kind == model.Running {
		c.variant, c.Behind = variant{byChain, last.Stack.Path}, last
	} else {
		c.starved = last.Kind == model.Runnable && c.Wait.Explained > c.Duration/2
	}
	var during []*model.Hold
	for _, h := range f.Holds.Connections {
		if h.From >= wait.To {
			break
		}
		if h.To > wait.From && h.Pool == pool {
			during = append(during, h)
		}
	}
	// Connections that were taken before the recording began leave no record.
	if places := byPlace(during, wait.Interval); pool != "" && len(places) > 0 && places[0].time >= threshold.Of(threshold.BlamedShare, wait.Length()) {
		return f.heldBy(c, places), true
	}
	return f.leakedTransactions(c), true
}

// poolOf returns the name of the pool that a step waited for, or "".
func (f *Facts) poolOf(wait *model.Step) (name string) {
	if wait.Call != nil && wait.Call.Group.Work.Kind == event.PoolWait {
		return wait.Call.Name
	}
	if !wait.Stack.AtPool {
		return ""
	}
	// Its wait was not recorded, but the same code has had a connection at other times.
	if name, ok := f.Holds.PoolAt[wait.Stack.Path]; ok {
		return name
	}
	for _, h := range f.Holds.Connections {
		if h.Overlap(wait.Interval).Length() > wait.Length()/2 && h.Stack.Uses(wait.Stack.Library) {
			if name != "" && name != h.Pool {
				return ""
			}
			name = h.Pool
		}
	}
	return name
}

// byPlace returns the places that held connections during a wait, the worst first.
func byPlace(holds []*model.Hold, wait model.Interval) (places []*HoldingPlace) {
	byPath := map[uint64]*HoldingPlace{}
	for _, h := range holds {
		p := byPath[h.Stack.Path]
		if p == nil {
			p = &HoldingPlace{Longest: h}
			byPath[h.Stack.Path], places = p, append(places, p)
		}
		p.holds, p.time = append(p.holds, h), p.time+h.Overlap(wait).Length()
		if h.Leaked() {
			p.Leaked++
		}
		if cmp.Or(model.CompareBools(h.Leaked(), p.Longest.Leaked()), cmp.Compare(h.Overlap(wait).Length(), p.Longest.Overlap(wait).Length())) > 0 {
			p.Longest = h
		}
	}
	for _, p := range places {
		p.AtOnce = mostAtOnce(p.holds)
	}
	slices.SortStableFunc(places, func(a, b *HoldingPlace) int { return cmp.Compare(b.time, a.time) })
	return places
}

// mostAtOnce takes holds in the order of their start.
func mostAtOnce(holds []*model.Hold) (most int) {
	var open []*model.Hold
	for _, h := range holds {
		// A connection is handed to its next holder a moment before the last one's end is recorded.
		open = append(slices.DeleteFunc(open, func(old *model.Hold) bool { return !old.Open && old.To <= h.From+int64(threshold.LongWait) }), h)
		most = max(most, len(open))
	}
	return most
}

// heldBy makes the worst of the places the cause of a wait for a pool.
func (f *Facts) heldBy(c Cause, places []*HoldingPlace) Cause {
	const mostHolders = 5
	for _, p := range places[:min(len(places), mostHolders)] {
		c.Holders = append(c.Holders, holderOf(p.Longest, p.AtOnce, p.Leaked > 0))
	}
	wait, h := c.Wait.Root(), places[0].Longest
	held := PoolHeld{System: h.System, Worst: places[0]}
	if len(places) > 1 && places[1].time > places[0].time/2 && places[1].Longest.Stack.Place != h.Stack.Place {
		held.Next = places[1]
	}
	proven := *c.Wait // the guesses that the trace made are of no more use
	proven.Steps = proven.Steps[:max(proven.Proven, 1)]
	c.Wait, c.Detail, c.Blame = &proven, held, &Blame{Frame: h.Stack.Place, Kind: model.Unknown, Request: h.Request}
	c.Guess, c.starved, c.variant, c.Behind = false, false, variant{byHolds, h.Stack.Path}, nil
	if held.Worst.Leaked > 0 {
		c.Pattern = Leak
	} else if c.Behind = f.Doing(h.Request, h.Overlap(wait.Interval)); c.Behind != nil {
		c.Blame.Kind, c.Blame.Doing = c.Behind.Kind, c.Behind.At
		// A holder that only waited for a CPU met what any other would have.
		c.starved = c.Behind.Kind == model.Runnable && c.Behind.Total > h.Overlap(wait.Interval).Length()/2
	}
	return c
}

// leakedTransactions explains a wait for a pool that nobody gave anything back to, when no
// integration recorded its holders.
func (f *Facts) leakedTransactions(c Cause) Cause {
	wait := c.Wait.Root()
	if !wait.Stack.AtPool || wait.Goroutine() == 0 || wait.Woken && !wait.Ender.Has(frames.Cancel) {
		return c
	}
	var begun []*model.Hold
	var drained PoolDrained
	for _, h := range f.Holds.Watched {
		switch {
		case wait.Stack.Library.System != frames.SystemSQL, h.From > wait.From, h.To < wait.To:
		case h.Stack == model.NoStack:
			drained.Older++
		case h.Leaked():
			begun = append(begun, h)
		}
	}
	if places := byPlace(begun, wait.Interval); len(places) > 0 {
		c = f.heldBy(c, places)
		c.Guess, c.Blame = true, nil // nothing says which pool a transaction belongs to
		return c
	}
	released := slices.ContainsFunc(f.Holds.Releases, func(r model.Release) bool { return r.At >= wait.From && model.SameQueue(r.Waiter, wait.Stack) })
	if released || wait.Length() < threshold.UnendedWait {
		return c
	}
	c.Detail, c.variant = drained, variant{account: byDraining}
	if drained.Older > 0 {
		c.Pattern = Leak
	}
	return c
}
