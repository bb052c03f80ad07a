package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

const (
	// A route is failing from this many failures, if they are this share of its requests.
	leastFailures     = 3
	leastFailureShare = 0.02

	maxFailingRoutes = 3
	// maxClues bounds the failures that wait for their request to end.
	maxClues             = 4096
	routeBytes           = 1000
	clueBytes            = 400
	criticalFailureShare = 0.25
)

// outcomes counts how the requests of each route ended.
type outcomes struct {
	byRoute map[string]*routeOutcomes
	// clues has the first thing that went wrong inside each request that has not ended.
	clues     map[uint64]clue
	mostClues int
}

type routeOutcomes struct {
	name, route   string
	total, failed int64
	slow          slowOutcomes

	// The failure that says the most.
	request uint64
	traceID string
	how     string
	clue    clue
	// panicked says that the clue is a panic.
	panicked bool
}

// clue is a call that failed, an error that was logged, or a panic.
type clue struct {
	sentence string
	at       words.Frame
}

func (f *facts) addOutcome(r *event.Record) {
	switch r.Schema.Role {
	case event.RoleRequest:
		f.addRequest(r)
	case event.RoleCall:
		if r.Failure != "" || r.IntField("status", event.KindInt32) >= http.StatusInternalServerError {
			w := r.Work()
			f.addClue(r.Parent, r, fmt.Sprintf("its call of %s %s", words.Clip(w.Name()), outcomeOf(r, w)))
		}
	case event.RoleLog:
		if r.Schema.Level <= event.Error {
			f.addClue(r.Activity, r, fmt.Sprintf("it logged %q at %s", words.Clip(r.TextField("message")), r.TextField("source")))
		}
	}
}

func outcomeOf(r *event.Record, w event.Work) string {
	if r.Failure != "" {
		return fmt.Sprintf("failed with %q", words.Clip(r.Failure))
	}
	return fmt.Sprintf("ended with status %d", w.Status)
}

func (f *facts) addClue(request uint64, r *event.Record, sentence string) {
	o := &f.outcomes
	if _, known := o.clues[request]; known || request == 0 {
		return
	}
	if o.clues == nil || len(o.clues) == maxClues {
		o.clues = map[uint64]clue{}
	}
	if len(o.clues) == o.mostClues {
		if !f.charge(clueBytes) {
			return
		}
		o.mostClues++
	}
	c := clue{sentence: strings.TrimSuffix(sentence, " at ")}
	if r.Stack != nil {
		c.at = words.FrameOf(f.program.Place(r.Stack.Frames))
		c.sentence += ", in " + c.at.String()
	}
	o.clues[request] = c
}

func (f *facts) addRequest(r *event.Record) {
	o, w := &f.outcomes, r.Work()
	c := o.clues[r.Activity]
	delete(o.clues, r.Activity)
	route := o.byRoute[w.Route]
	if route == nil {
		if !f.charge(routeBytes + len(w.Route)) {
			return
		}
		if route = (&routeOutcomes{route: w.Route}); o.byRoute == nil {
			o.byRoute = map[string]*routeOutcomes{}
		}
		o.byRoute[w.Route] = route
	}
	route.slow.add(r, &w)
	if route.total++; r.Failure == "" && w.Status < http.StatusInternalServerError {
		return
	}
	if r.Stack != nil && !route.panicked && frames.TraitsOf(r.Stack.Frames).Has(frames.Panicking) {
		at := words.FrameOf(f.program.Place(r.Stack.Frames))
		route.panicked, route.clue, c = true, clue{}, clue{"a panic in " + at.String(), at}
	}
	if route.failed++; route.failed == 1 || route.clue.sentence == "" && c.sentence != "" {
		route.name, route.request, route.traceID, route.how, route.clue = words.Clip(w.Name()), r.Activity, w.TraceID(), outcomeOf(r, w), c
	}
}

// checkErrors finds routes whose requests fail.
func checkErrors(f *facts) (found []*Finding, cannotTell string) {
	routes := slices.SortedFunc(maps.Values(f.outcomes.byRoute), func(a, b *routeOutcomes) int {
		return cmp.Or(cmp.Compare(b.failed, a.failed), cmp.Compare(a.route, b.route))
	})
	for _, r := range routes {
		share := float64(r.failed) / float64(r.total)
		if r.failed < leastFailures && r.failed < r.total || share < leastFailureShare || len(found) == maxFailingRoutes {
			continue
		}
		finding := &Finding{
			Severity: criticalIf(share >= criticalFailureShare && r.failed >= leastFailures),
			Summary:  fmt.Sprintf("%s of %s to %s failed (%s). Request %d %s", words.Number(r.failed), words.Count(r.total, "request"), r.name, words.Percent(share), r.request, r.how),
			Advice:   "Read what the failed requests logged and called.",
			Evidence: Evidence{"failed": r.failed, "total": r.total, "request": r.request},
		}
		if r.panicked {
			finding.Advice = "Mend the line that panics. The server's error log has the whole stack."
		}
		if r.clue.sentence != "" {
			finding.Summary += ", after " + r.clue.sentence
		}
		if finding.Summary += "."; r.traceID != "" {
			finding.Evidence["traceId"] = r.traceID
		}
		found = append(found, f.dig(finding, askRequests, r.route).placed(r.clue.at))
	}
	if len(routes) > 0 {
		return found, ""
	}
	return nil, f.whyNoRequests()
}

// whyNoRequests says why requests cannot be judged, or returns "".
func (f *facts) whyNoRequests() string {
	switch {
	case !f.info.TakesRole(event.RoleRequest):
		return "The recording did not take requests, as @request does."
	case f.explained == nil:
		return whyOutOfTime
	case f.explained.Total == 0:
		return "No request began while it was recording. Requests come from diag.Middleware, diag.StartJob and the integrations."
	}
	return ""
}
