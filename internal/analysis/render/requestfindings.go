package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// mostListed is how many places or routes a sentence names.
const mostListed = 5

const adviceOnThrashing = "The garbage collector slows every request while it runs this much, so mend that first."

var adviceByKind = map[model.Kind]string{
	model.Lock:     "Hold the lock for less time: move the slow work out from under it.",
	model.Pool:     "Give each one back sooner, or make the pool larger if what is behind it can take more.",
	model.Running:  "Make that code cheaper, or do it ahead of the request.",
	model.Runnable: "Find what keeps the CPUs busy.",
	model.GC:       "Allocate less, or give the garbage collector more room.",
	model.Sleep:    "See whether that sleep or back-off has to be so long.",
	model.Syscall:  "See what those system calls wait for: often a disk.",
	model.Timeout:  "Find why the work does not finish before its deadline.",
	model.InCall:   "The time goes in what it calls, so look there next.",
	model.Network:  "The time goes in what it calls, so look there next.",
}

var adviceByPattern = map[rules.Pattern]string{
	rules.NPlusOne:        "Fetch them in one query or one batch, not one by one.",
	rules.Retry:           adviceOnRetries,
	rules.Leak:            "Make every path there commit, roll back or close, with a defer.",
	rules.OpenTransaction: "Keep that transaction short: do the slow work before it begins.",
	rules.BusyWorker:      "Make the worker's job quicker, or run more workers.",
}

const adviceOnBusyPool = "The connections are busy waiting for their server, so mend that wait first. A larger pool would only add to it."

const adviceOnDrainedPool = "Look for a path that takes from it with no Commit, Rollback, Close or Release, or that hangs before one."

// adviceOnCause is for the root of a cause, and not for the wait in which it showed.
func adviceOnCause(c *rules.Cause) string {
	kind, root := c.Kind, c.Deepest()
	switch _, drained := c.Detail.(rules.PoolDrained); {
	case adviceByPattern[c.Pattern] != "":
		return adviceByPattern[c.Pattern]
	case drained:
		return adviceOnDrainedPool
	case root == nil || kind.IsAmbient():
	case root.Kind.IsAmbient(), kind == model.Child:
		kind = root.Kind
	case kind == model.Lock && c.Stack.LockOwner() == frames.Ours:
		return "That lock is diagpipe's own. Record less, or with fewer sessions."
	case kind == model.Pool && root.Kind.IsRemote() && root.Stack.Uses(c.Wait.Root().Stack.Library):
		return adviceOnBusyPool
	}
	return cmp.Or(adviceByKind[kind], "Look at what it waits for.")
}

func (d *draft) slowed(fault rules.Slowed) {
	g := d.found.Victims[0]
	c := g.Cause()
	d.sayCulprit(fmt.Sprintf("slows %s to %s", words.Count(len(g.Requests), "request"), words.Clip(words.List(g.Routes(), 3))))
	d.say("%s", headline(g.Explanation))
	d.say("%s", when(fault.OneMoment, "That was one moment, and it has passed."))
	d.say("%s", when(fault.MayBePolls, "That route has long polls, which these may be."))
	d.say("%s", when(fault.Overslept, "That line mostly sleeps for far less, so a busy machine may have woken it late."))
	d.say("%s", when(fault.Doubtful, when(g.Request.Pass.MayBeSeveral, "It may have been several passes in a row, so that")+when(!g.Request.Pass.MayBeSeveral, "That")+" need not be a fault."))
	d.Advice = cmp.Or(when(fault.Thrashing, adviceOnThrashing), adviceOnCause(c))
	maps.Copy(d.Evidence, Evidence{"cause": c.Kind, "count": len(g.Requests), "routes": g.Routes(), "slowestNs": g.Request.Duration, "guess": c.Guess})
	d.about(g.Request)
	d.ask, d.route = askRequests, g.Request.Route
}

func (d *draft) slowEndpoint(fault rules.SlowEndpoint) {
	slowest, name := fault.Slowest(), words.Clip(fault.Key.String())
	d.say("%s of %s to %s took %s or more, and request %d took %s. The process is too short of CPU to find where that time went.",
		words.Number(fault.Count), words.Count(fault.CountFrom(0), "request"), name, words.Duration(threshold.AlwaysSlow), slowest.ID, words.Duration(slowest.Duration))
	d.Advice = cmp.Or(when(fault.Thrashing, adviceOnThrashing), adviceByKind[model.Runnable])
	d.Evidence = Evidence{"cause": model.Unknown, "count": fault.Count, "routes": []string{name}, "slowestNs": slowest.Duration}
	d.about(slowest)
	d.ask, d.route = askRequests, fault.Key.Name
}

func (d *draft) poolDry(fault rules.PoolDry) {
	switch {
	case fault.Kept != nil:
		d.poolKept(fault.Kept)
		if fault.Slowed != nil {
			slowest := d.found.Victims[0]
			d.say("%s waited %s for it.", label(slowest.Request), words.Duration(slowest.Cause().Duration))
			d.about(slowest.Request)
			d.Evidence["route"] = slowest.Request.Route
		}
	case fault.Slowed != nil:
		d.slowed(*fault.Slowed)
	default:
		d.say("A pool has run dry.")
		if fault.Dropped > 0 {
			d.say("The program has dropped %s with no Commit or Rollback.", words.Count(fault.Dropped, "transaction"))
		}
		d.Advice = adviceOnDrainedPool + " With diagsql or diagpgx, the answer names the line that took them."
		d.ask = askGoroutines
	}
	if root := d.found.Root; root != nil {
		d.Advice = fmt.Sprintf("Its connections are busy waiting for their server in %s, so mend that first. A larger pool would only add to that wait.", root.At)
	}
	if fault.Queue == nil {
		return
	}
	var waiting int64
	var atLeast time.Duration
	var places []string
	counts := map[model.Frame]int64{}
	for _, g := range fault.Queue {
		waiting, atLeast, counts[g.At] = waiting+g.Count(), max(atLeast, g.Longest, g.QueuedFor), counts[g.At]+g.Count()
	}
	for _, g := range fault.Queue {
		if place := fmt.Sprintf("%s in %s", words.Number(counts[g.At]), g.At); !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	pool := "the pool"
	if library := fault.Queue[0].Stack.Library.Name; library != "" { // a program may have several, which their stacks do not tell apart
		pool = "a " + library + " pool"
	}
	d.say("Waits for %s hold up %s, the longest for at least %s: %s.%s",
		pool, words.Count(waiting, "goroutine"), words.Duration(atLeast), words.List(places, mostListed), amongThem(fault.Queue))
	d.Evidence["waiting"], d.Evidence["atLeastNs"] = waiting, atLeast
}

// amongThem names the routes behind some groups, in a sentence that begins with a space.
func amongThem(groups []*rules.Goroutines) string {
	var routes []string
	for _, g := range groups {
		routes = append(routes, g.RouteNames()...)
	}
	slices.Sort(routes)
	return when(routes != nil, " Requests to "+words.List(slices.Compact(routes), mostListed)+" are among them.")
}

func (d *draft) failing(fault rules.Failing) {
	example, clue, after := fault.Failure.Request, fault.Failure.Clue, ""
	d.Advice = "Read what the failed requests logged and called."
	switch {
	case clue == nil:
	case clue.Panic:
		d.sayCulprit("panics")
		after, d.Advice = ", after a panic in "+clue.At.String(), "Mend the line that panics. The server's error log has the whole stack."
	case clue.Call != nil:
		d.sayCulprit("makes the call that fails them")
		after = fmt.Sprintf(", after its call of %s %s", clue.Call.Name, failedHow(clue.Call))
	default:
		d.sayCulprit("logs why they fail")
		after = fmt.Sprintf(", after it logged %q%s", clue.Log, when(clue.Source != "", " at "+clue.Source))
	}
	if clue != nil && !clue.Panic && clue.At.Func != "" && len(d.Culprits) == 0 {
		after += ", in " + clue.At.String()
	}
	d.say("%s of %s to %s failed (%s). Request %d%s %s%s.", words.Number(fault.Failed), words.Count(fault.Ended, "request"), words.Clip(fault.Key.String()),
		words.Percent(fault.Share()), example.ID, when(!fault.Routed && example.Path != "", ", for "+words.Clip(example.Path)+","), failedHow(example), after)
	d.Evidence = Evidence{"failed": fault.Failed, "total": fault.Ended}
	d.sayCanceled(fault.Failure.Canceled)
	d.about(example)
	d.ask, d.route = askRequests, fault.Key.Name
}

func failedHow(r *model.Request) string {
	if r.Failure != "" {
		return fmt.Sprintf("failed with %q", words.Clip(r.Failure))
	}
	return fmt.Sprintf("ended with status %d", r.Status)
}
