package rules

import (
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// The details of a cause that neither the trace nor calls show.
type (
	// SampledRunning is a request whose CPU samples cover most of its time.
	SampledRunning struct{}
	// SampledWaiting is one whose wall samples do.
	SampledWaiting struct{}
	// Placed is one that is in flight at a known place, or else is Like one that is.
	Placed struct{ Like *model.Request }
)

// causeFromSamples says what can be said of a request that has no waits on record.
func (f *Facts) causeFromSamples(d *model.Delay) *Cause {
	r := d.Request
	c := &Cause{Kind: model.Unknown, Duration: d.TimeOf(model.Unknown), Stack: model.NoStack}
	at := func(s *model.Stack) {
		c.At, c.key = s.Place, CauseKey{Wait: model.Unknown, Func: s.Place.Func, Path: s.Path}
	}
	switch running, like := d.TimeOf(model.Running), f.placedLike(d); {
	case d.Traced:
		c.Duration = 0
	case running > r.Duration/2 && d.CPU.Top != nil:
		c.Kind, c.Duration, c.At, c.Stack, c.Detail = model.Running, running, d.CPU.Top.Place, d.CPU.Top, SampledRunning{}
		c.key = CauseKey{Wait: model.Running, Func: c.At.Func}
	case r.Now != nil:
		c.Detail = Placed{}
		at(r.Now)
	case d.Wall.Total > r.Duration/2 && d.Wall.Top != nil:
		c.Detail, c.Guess = SampledWaiting{}, true
		at(d.Wall.Top)
		c.key.Guess = true
	case like != nil && r.Duration >= threshold.OftenSlow:
		c.Detail, c.Guess = Placed{like}, true
		at(like.Now)
	}
	return c
}

// placedLike returns a request of the same work that is in flight at a known place. On a host
// too busy to trace, that is the best sign of where such requests wait.
func (f *Facts) placedLike(d *model.Delay) *model.Request {
	for _, other := range f.Delays {
		if r := other.Request; r.Now != nil && isSameWork(r, d.Request) && !d.OlderThanTrace && other.InCalls == 0 {
			return r
		}
	}
	return nil
}
