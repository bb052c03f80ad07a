package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// checkPool finds requests that wait for a pool's connection or slot. Goroutines that are
// stuck in such a wait are the same fault, so they are told of here.
func checkPool(f *facts) (found []*Finding, cannotTell string) {
	queues := f.stuckPoolQueues()
	for _, g := range f.slowGroups() {
		if g.Cause.Kind != explain.Pool || len(found) == maxCauses {
			continue
		}
		finding := f.slowFinding(g, "Give each one back sooner, or make the pool larger if what is behind it can take more.")
		if g.Cause.Pattern == explain.Leak {
			finding.Severity = Critical
		}
		if i := slices.IndexFunc(queues, func(q poolQueue) bool { return q.isExplainedBy(g) }); i >= 0 {
			queues[i].addTo(finding)
			queues = slices.Delete(queues, i, i+1)
		}
		found = append(found, finding)
	}
	// No request is on record where all of them began to wait before the recording did.
	for _, q := range queues[:min(len(queues), maxCauses)] {
		finding := &Finding{
			Severity: Warning, Summary: "A pool has run dry.", Evidence: Evidence{},
			Advice: "Look for a path that takes from it with no Commit, Rollback, Close or Release, or that hangs before one. " +
				"A recording that is running when they are taken, as a trigger's is, can say who has them.",
		}
		q.addTo(finding)
		found = append(found, f.dig(finding, askGoroutines, "").placed(q[0].At))
	}
	return found, f.whyNoRequests()
}

// poolQueue is the stuck groups that wait for a pool of one library, or at one line.
type poolQueue []*goroutines.Group

func (f *facts) stuckPoolQueues() (queues []poolQueue) {
	for _, g := range f.goroutines.Groups {
		if !f.isStuck(g) || !f.waitsForPool(g) {
			continue
		}
		i := slices.IndexFunc(queues, func(q poolQueue) bool { return q[0].Library == g.Library && (g.Library != "" || q[0].At == g.At) })
		if i < 0 {
			i, queues = len(queues), append(queues, nil)
		}
		queues[i] = append(queues[i], g)
	}
	return queues
}

// waitsForPool knows a library's pool by its stack, and a channel that works as one by the requests that waited there.
func (f *facts) waitsForPool(g *goroutines.Group) bool {
	stack := stackOf(g)
	return f.program.Site(stack).WaitsForPool(stack) ||
		slices.ContainsFunc(f.slowGroups(), func(slow *explain.Group) bool { return slow.Cause.Kind == explain.Pool && isAt(slow.Cause.At, g) })
}

func (q poolQueue) isExplainedBy(slow *explain.Group) bool {
	return q[0].Library != "" && q[0].Library == slow.Cause.Library ||
		slices.ContainsFunc(q, func(g *goroutines.Group) bool { return isAt(slow.Cause.At, g) })
}

func isAt(at *explain.Frame, g *goroutines.Group) bool {
	return at != nil && at.Func == g.At.Func && at.Line == g.At.Line
}

// addTo tells of the queue in a finding about its pool.
func (q poolQueue) addTo(finding *Finding) {
	var waiting, handlers int64
	var atLeast time.Duration
	var places, routes []string
	for _, g := range q {
		waiting, atLeast, routes = waiting+g.Count, max(atLeast, g.AtLeast), append(routes, g.RouteNames()...)
		if places = append(places, fmt.Sprintf("%s in %s", words.Number(g.Count), g.At)); g.Serving {
			handlers += g.Unmoved
		}
	}
	pool := "the pool"
	if q[0].Library != "" { // a program may have several, which their stacks do not tell apart
		pool = "a " + q[0].Library + " pool"
	}
	finding.Summary += fmt.Sprintf(" Waits for %s hold up %s, the longest for at least %s: %s.",
		pool, words.Count(waiting, "goroutine"), words.Duration(atLeast), words.List(places, maxCauses))
	if slices.Sort(routes); len(routes) > 0 {
		finding.Summary += " Requests to " + words.List(slices.Compact(routes), maxCauses) + " are among them."
	}
	finding.Severity = worse(finding.Severity, criticalIf(handlers >= manyStuckHandlers))
	finding.Evidence["waiting"], finding.Evidence["atLeastNs"] = waiting, atLeast
}
