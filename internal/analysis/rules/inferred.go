package rules

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Inferred requests are judged as others are, but on less evidence. Nothing says that anybody waits for one,
// how it was answered, or that it is no stream. This file has the doubts that follow from that.

// awaitsMore reports whether an inferred request's main wait was for news, or for more input, as far as anything shows.
func (c *Cause) awaitsMore(r *model.Request) bool {
	wait, root := c.Wait.Own(), c.Wait.Root()
	if _, hung := c.Detail.(*Hang); hung || r.Duration < threshold.OftenSlow && !r.InFlight || wait.Stack.Has(frames.Responding) || wait.State == frames.Send || c.Kind == model.Lock || c.Kind == model.Pool {
		return false
	}
	switch last := c.Deepest(); {
	case root.Kind == model.Network && root.Stack.Has(frames.SocketWrite):
		return false
	case root.Kind == model.Network && root.Stack.Library.System == "":
		return root.RoundTrips == 0 && !r.Pass.Asks
	case root.Kind.IsRemote():
		return root.Stack.WaitsForNews(root.State)
	case root.Kind == model.Sleep: // on a ticker, or in a loop that looks for news
		return root.State == frames.Receive && c.Wait.Count > 1 || model.NamesPolling.In(model.OwnName(root.At.Func)) && c.Wait.Count > 1
	case root.Kind != model.Channel && root.Kind != model.Timeout:
		return false
	case c.Pattern == BusyWorker:
		return !c.waitsForWork()
	default:
		return last == root || last.Kind == model.Channel
	}
}

func isUnusual(r *model.Request) bool {
	return r.Duration >= threshold.TimesTheMedian*model.Percentile(50, r.Endpoint)
}

// isSteadyJob reports whether inferred passes take as long as they always do, at work of their own, with no client
// seen to wait. A job may take as long as it likes, while it keeps up.
func (g *SlowGroup) isSteadyJob() bool {
	r, c := g.Request, g.Cause()
	answers := r.Pass.Kind.IsAnswered() || r.Pass.FromSocket && r.Pass.Asks
	return r.Inferred && !answers && !isUnusual(r) && c.Kind != model.Lock && c.Kind != model.Pool && c.Pattern != NPlusOne
}

// needsNoFinding reports whether a steady job is too brief to remark on, or another rule says more of doubtful requests.
func (f *Facts) needsNoFinding(g *SlowGroup) bool {
	if c := g.Cause(); c.Kind == model.Running && f.isDoubtful(g) && slices.ContainsFunc(hotCode(f), func(hot *Finding) bool {
		_, within := c.Stack.FrameIn(hot.At.Func)
		return within
	}) {
		return true
	}
	return g.isSteadyJob() && f.Query.Slow == 0 && (g.Request.Duration < threshold.LongJob ||
		slices.ContainsFunc(f.Backlogs, func(b *Backlog) bool { return frames.Short(b.At.Func) == g.Request.Name }))
}

// isRoutine reports whether inferred requests show no more than a healthy process does.
func (f *Facts) isRoutine(g *SlowGroup) bool {
	r, c := g.Request, g.Cause()
	switch {
	case !r.Inferred || f.Query.Slow > 0:
		return false
	case g.isHiccup(), g.Unexplained():
		return true
	case r.Pass.MayBeSeveral && c.Wait != nil && c.Wait.Count > 1 && c.Wait.Own().Length() < threshold.OftenSlow && c.Kind.HasPlace() && !c.Kind.IsRemote():
		return true // a burst of messages looks just so
	case r.Pass.Kind == model.Scheduled || f.Declared() > 0:
		// It runs in the background, or was left out on purpose, and may take as long as it always does.
		return !isUnusual(r) || r.Duration < threshold.AlwaysSlow
	case c.Pattern == NPlusOne || r.Duration >= threshold.AlwaysSlow:
		return false
	}
	return r.Duration < threshold.OftenSlow || !r.Pass.Kind.IsAnswered() && !isUnusual(r)
}

// isDoubtful reports whether inferred requests that seem slow may be no fault.
func (f *Facts) isDoubtful(g *SlowGroup) bool {
	r, c := g.Request, g.Cause()
	if !r.Inferred || c.Wait == nil || f.Declared() > 0 {
		return r.Inferred
	}
	root := c.Wait.Root()
	// The kernel may have taken the thread's CPU, which the trace does not show.
	onThread := root.Kind == model.Running || root.Kind == model.Syscall
	recurs := c.Duration >= threshold.AlwaysSlow && g.countFrom(threshold.AlwaysSlow) >= threshold.SeveralRequests &&
		float64(r.Endpoint.CountFrom(threshold.AlwaysSlow)) >= threshold.SlowShare*float64(r.Endpoint.CountFrom(0))
	switch {
	case r.Pass.MayBeSeveral && (root.Kind == model.Running || c.Wait.Own().Length() < threshold.OftenSlow):
		return true
	case g.TimeOf(model.Runnable) >= threshold.Of(threshold.StarvedShare, r.Duration), c.Kind == model.Lock && c.Guess && !r.InFlight:
		return true // on a starved machine timers are late, and locks are held by goroutines that wait for a CPU
	case g.isSteadyJob(), onThread && !recurs, root.Stack.Has(frames.Responding) && root == c.Wait.Own():
		return true
	case r.Pass.FromSocket && root.Kind == model.Network && root.Stack.Library.System == "" && root.Stack.Has(frames.SocketRead):
		return true // it may wait for its own client
	case r.Pass.Kind.IsAnswered():
		return r.Duration < threshold.AlwaysSlow && c.Pattern != NPlusOne && (c.Guess || g.countFrom(threshold.OftenSlow) < threshold.SeveralRequests)
	}
	// One that has seldom run may be a batch, which is meant to be long.
	seldom := r.Endpoint.CountFrom(0) < threshold.SeveralRequests && c.Kind != model.Lock && c.Kind != model.Pool
	return seldom || r.Duration < threshold.AlwaysSlow && c.Pattern != NPlusOne
}
