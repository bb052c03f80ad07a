package rules

import (
	"net/http"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// poll is how surely a request waited on purpose, for news to pass on.
type poll uint8

const (
	notPoll   poll = iota
	maybePoll      // unless the other requests at its place show otherwise
	surePoll
)

func pollIf(condition bool, p poll) poll {
	if condition {
		return p
	}
	return notPoll
}

// pollOf judges a request by its main cause. Nothing declares a long poll, so it goes by what one
// looks like: one wait for nearly all of its time, for no work that it asked for, and then an
// answer that is no error. A name counts only where nothing was measured behind the wait;
// overruled says that something was.
func (f *Facts) pollOf(d *model.Delay, c *Cause) (p poll, overruled bool) {
	r, wait, root := d.Request, c.Wait.Own(), c.Wait.Root()
	if r.Inferred {
		return pollIf(c.awaitsMore(r), surePoll), false
	}
	hungUp := wait.Ender.Has(frames.HangUp)
	noNews := r.Method == http.MethodGet && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified)
	unanswered := r.InFlight || hungUp || noNews
	// Databases answer ordinary queries with a streaming RPC, so that alone says nothing.
	streamPoll := surePoll
	if root.System() == frames.SystemGRPC {
		streamPoll = pollIf(unanswered || root.Ender.Has(frames.Cancel) || root.Call != nil && model.NamesPolling.In(root.Call.Name), maybePoll)
	}
	if root.Call != nil && root.Call.Group.Work.Stream && c.Duration > d.Known/2 {
		return streamPoll, false
	}
	_, child := c.Detail.(ChildUnfinished)
	_, hung := c.Detail.(*Hang)
	if c.Duration < threshold.Of(threshold.NearlyAll, d.Known) || r.Failed() && !hungUp || child || hung || wait.Stack.Has(frames.Responding) && wait.State == frames.Network {
		return notPoll, false
	}
	byDesign := wait.Stack.WaitsForNews(wait.State)
	named := model.NamesPolling.In(r.Route+" "+model.OwnName(wait.At.Func)) || model.NamesNews.In(r.Route)
	switch wait.Kind {
	case model.Network, model.InCall:
		if r.Duration < threshold.BriefPoll && !r.InFlight {
			return notPoll, false
		}
		return max(pollIf(byDesign, streamPoll), pollIf(model.NamesPolling.In(r.Route) && noNews, surePoll)), false
	case model.Timeout:
		expired := noNews && r.Duration >= threshold.BriefPoll || r.Duration >= threshold.LongPoll && !wait.Woken
		p = max(pollIf(byDesign && !hungUp && expired, surePoll), pollIf(named && (unanswered || r.Duration >= threshold.LongPoll), maybePoll))
	case model.Channel:
		// A GET that still waits in a select of its own is one if its route usually takes long.
		usual := r.InFlight && r.Method == http.MethodGet && wait.Unending && byDesign && wait.Stack.Library.Name == "" &&
			c.Pattern == "" && model.Percentile(25, r.Endpoint) > r.Duration/threshold.PollSpread
		p = pollIf(usual || named && wait.State != frames.Send && root == wait, maybePoll)
	case model.Sleep:
		p = pollIf(named && unanswered && c.Wait.Count > 1, maybePoll)
	default:
		return notPoll, false
	}
	if c.waitsForWork() && !noNews {
		p = notPoll
	}
	return p, named && p == notPoll
}

// waitsForWork reports whether a worker was seen to work for the wait, where one that
// publishes news would only have waited for some itself.
func (c *Cause) waitsForWork() bool {
	worker, ok := c.Detail.(WorkerBusy)
	return ok && (worker.Asked || c.Behind.Kind == model.Running || c.Behind.Call != nil && !c.Behind.Call.Group.Work.Stream)
}

// agreeOnLongPolls makes the requests that waited at one place agree. If one surely was a long
// poll, so were the others that did not fail, whether they were given news or still wait.
// Otherwise, one that ended there as slow or failed speaks against the doubtful ones.
func (f *Facts) agreeOnLongPolls() {
	type place struct {
		work model.WorkKey
		path uint64
	}
	placeOf := func(e *Explanation) place {
		if e.Cause().Wait == nil {
			return place{workOf(e.Request), e.Cause().key.Path}
		}
		return place{workOf(e.Request), e.Cause().Stack.Path}
	}
	polled, slow, failed := map[place]bool{}, map[place]bool{}, map[place]bool{}
	for _, e := range f.Explanations {
		if at, r := placeOf(e), e.Request; !r.InFlight && at.path != 0 {
			polled[at], failed[at] = polled[at] || e.poll == surePoll, failed[at] || r.Failed()
			slow[at] = slow[at] || e.poll == notPoll && !r.Failed() && e.Cause().Duration >= threshold.AlwaysSlow
		}
	}
	endpoints := map[*model.Endpoint]bool{}
	for _, e := range f.Explanations {
		at := placeOf(e)
		doubted := failed[at] && e.Request.InFlight || slow[at] && e.poll == maybePoll
		e.LongPoll = polled[at] && !e.Request.Failed() || e.poll != notPoll && !doubted
		endpoints[e.Request.Endpoint] = endpoints[e.Request.Endpoint] || e.LongPoll
	}
	for _, e := range f.Explanations {
		e.LongPoll = e.LongPoll || e.Unexplained() && endpoints[e.Request.Endpoint]
	}
	f.Usual = slices.DeleteFunc(slices.Clone(f.Endpoints), func(e *model.Endpoint) bool { return endpoints[e] })
	if len(f.Usual) == 0 {
		f.Usual = slices.Clone(f.Endpoints)
	}
	if f.Declared() > 0 {
		f.Usual = slices.DeleteFunc(f.Usual, (*model.Endpoint).Inferred)
	}
}

// hasPollers reports whether handlers of a route were waiting on purpose at the last count of goroutines.
func (f *Facts) hasPollers(route string) bool {
	return slices.ContainsFunc(f.Census.Groups, func(g *model.Group) bool {
		return g.Serving() && slices.Contains(g.RouteNames(), route) && g.State.Blocked() && g.Stack.WaitsForNews(g.State)
	})
}
