package explain

import (
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/frames"
)

// The words by which a route or a function says that it waits for news.
var (
	pollFunctionWords = []string{"poll", "longpoll", "watch", "subscribe", "subscription"}
	pollRouteWords    = append([]string{"wait", "listen", "events", "notifications", "updates", "changes", "stream"}, pollFunctionWords...)
)

// longPoll finds a request that waited on purpose, for news to pass on. Nothing declares
// that, so it goes by what such a request looks like: one wait for nearly all of its
// time, for nothing that it started, and then an answer that is no error.
func longPoll(s *study, f *finding) {
	r, wait := f.request, f.steps[0]
	if call := f.root().call; call != nil && call.group.work.Stream && f.Duration > f.known/2 {
		f.pattern = LongPoll
		return
	}
	hungUp := wait.ender.has(frames.HangUp)
	failed := !hungUp && r.failed()
	if f.Duration < f.known*3/4 || failed || f.child != nil || wait.stack.has(frames.Responding) && wait.state == frames.Network {
		return
	}
	const brief, long = 400 * time.Millisecond, 2 * time.Second
	noNews := r.Method == http.MethodGet && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified)
	byDesign := s.stacks.program.IsLongPoll(wait.stack.frames, wait.state)
	named := mentions(r.Route+" "+r.Path, pollRouteWords) || mentions(lastName(wait.at.Func), pollFunctionWords)
	var polls bool
	switch wait.kind {
	case Network, Call:
		polls = (r.Duration >= brief || r.InFlight) && (byDesign || mentions(r.Route, pollFunctionWords) && noNews)
	case Timeout:
		polls = named || !hungUp && byDesign && (noNews && r.Duration >= brief || r.Duration >= long && wait.waker == nil)
	case Channel, Sleep:
		polls = named && wait.state != frames.Send && (wait.state != frames.Sleep || f.Count > 1)
	}
	if polls {
		f.pattern = LongPoll
	}
}

// unansweredPoll takes a GET that still waits in a select of its own for a long poll, if
// nothing else explains that and its route usually takes long. It may as well be stuck,
// so a report that has no other cause says where it waits.
func unansweredPoll(s *study, f *finding) {
	r, wait := f.request, f.steps[0]
	if r.InFlight && r.Method == http.MethodGet && f.pattern == "" && f.child == nil && f.Duration > f.known*3/4 &&
		wait.kind == Channel && wait.unending && wait.stack.library.Name == "" && s.stacks.program.IsLongPoll(wait.stack.frames, wait.state) &&
		percentile(s.catalog.routes.of(r), 25) > r.Duration/20 {
		f.pattern = LongPoll
	}
}
