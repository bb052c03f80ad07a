package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

const adviceOnRetries = "Find why the call fails. Retry in one layer only, a few times, with a pause that grows, and not at all while the peer is down."

var adviceByOutcome = map[model.Outcome]string{
	model.Broken:  "Look at that peer, and at what is lost when the call fails.",
	model.Refused: "The peer turns down nearly all of them, so check the credentials and what is sent.",
	model.Absent:  "If that is not the answer that you expect, check the address and what is asked for.",
}

func (d *draft) callsFail(fault *rules.CallsFail) {
	c := fault.Call
	d.sayCulprit("makes calls that fail")
	d.say("%s of %s to %s failed (%s): %s %s%s.", words.Number(fault.Failed), words.Count(fault.Calls, "call"), peerOf(c), words.Percent(fault.Share()),
		callName(c), callEnding(c), when(fault.Targets > 1, ", as did "+words.Count(fault.Targets-1, "other sort")+" of call"))
	if stack := c.Group.Stack; callChain(stack.Place, stack.Callers) != stack.Place.String() {
		d.say("It is made in %s.", callChain(stack.Place, stack.Callers))
	}
	d.say("%s", when(fault.Passed, "That was one moment, and it has passed."))
	d.say("%s", when(fault.InDoubt(), "The same call often succeeded next. Whether that was a retry cannot be told, since it was in a loop or in no request."))
	d.Advice = adviceByOutcome[fault.Outcome]
	d.Evidence = Evidence{"failed": fault.Failed, "total": fault.Calls}
	d.aboutCall(c)
	d.sayCanceled(c.Canceled)
	d.sayAffected(fault.Affected)
}

func (d *draft) retrying(fault rules.Retrying) {
	all := fault.All
	d.sayCulprit("repeats a call that fails")
	d.say("%s to %s took %s, and %s never succeeded.", words.Count(all.Calls, "call"), peerOf(fault.First), words.Count(all.Attempts, "attempt"), words.Number(all.Lost))
	d.say("One request %s. %s", attemptsMade(fault), howRetriesMultiply(fault))
	d.Advice = adviceOnRetries
	d.Evidence = Evidence{"calls": all.Calls, "attempts": all.Attempts, "lost": all.Lost, "mostAttempts": fault.Count, "layers": fault.Layers}
	if all.Distinct > 0 {
		if times := (all.Traced + all.Distinct/2) / all.Distinct; times > 1 {
			d.say("Its callers retry too, by their trace ids: each sends its request about %d times, which makes %d × %d = %d attempts.", times, times, fault.Count, times*fault.Count)
			d.Evidence["callerAttempts"] = times
		}
	}
	d.aboutCall(fault.First)
	d.sayAffected(all.Affected)
}

// attemptsMade says what a request did, with no subject.
func attemptsMade(r rules.Retrying) string {
	stack := r.First.Group.Stack
	return fmt.Sprintf("tried %s %s times in %s%s: it %s%s", callName(r.First), words.Number(r.Count), words.Duration(r.Length()),
		when(stack.Place.Func != "", ", from "+callChain(stack.Place, stack.Callers)), callEnding(r.First), when(r.Mended, ", until the last attempt succeeded"))
}

func howRetriesMultiply(r rules.Retrying) string {
	library := ""
	if stack := r.First.Group.Stack; stack.Library.Name != "" && strings.Contains(stack.Library.Module, ".") {
		library = stack.Library.Name
	}
	switch {
	case len(r.Layers) > 1:
		var counts []string
		for _, n := range r.Layers {
			counts = append(counts, strconv.Itoa(n))
		}
		return fmt.Sprintf("That looks like %d layers of retries, which multiply: %s attempts%s.", len(counts), strings.Join(counts, " × "), when(library != "", ", the innermost probably in "+library))
	case r.Guess:
		return "They came with no pause, so they are retries, or else a loop over items that all fail."
	}
	return "Those are retries" + when(library != "", ", made through "+library) + "."
}

func (d *draft) logsErrors(fault rules.LogsErrors) {
	what := fmt.Sprintf("%q%s", fault.Message, when(fault.Error != "", fmt.Sprintf(", with the error %q", fault.Error)))
	where := when(fault.Source != "" && !strings.HasSuffix(fault.At.File+":"+strconv.Itoa(fault.At.Line), fault.Source), " at "+fault.Source)
	d.Advice = "Mend what it reports. If that is expected, log it at a lower level."
	if fault.Panic.Func != "" {
		d.sayCulprit("panics")
		d.say("%s recovered from that %s, and logged %s.", fault.At, words.Count(fault.Count, "time"), what)
		d.Advice = "Mend the line that panics."
	} else {
		d.sayCulprit("logs errors steadily")
		d.say("%s were logged%s in %s, %.1f a second, such as %s.", words.Count(fault.Count, "error"), where, words.Duration(fault.Length()),
			float64(time.Second)/float64(max(fault.Period(), 1)), what)
		d.say("%s", when(fault.ByWords, "Package log has no levels, so only their words make them errors."))
		d.say("%s", when(fault.Stopped, "That has stopped."))
	}
	d.Evidence = Evidence{"count": fault.Count, "message": fault.Message, "source": fault.Source}
	d.sayAffected(fault.Affected)
}

// sayAffected says which requests had some trouble, and how they ended.
func (d *draft) sayAffected(a model.Affected) {
	if a.Example == nil {
		return
	}
	var routes []string
	for _, e := range a.Endpoints {
		routes = append(routes, words.Clip(e.Key.String()))
	}
	slices.Sort(routes)
	ending := "and none of them failed"
	switch {
	case a.Failed == a.Ended:
		ending = "which failed"
	case a.Failed > 0:
		ending = "of which " + words.Percent(float64(a.Failed)/float64(a.Ended)) + " failed"
	case a.Example.Status != 0:
		ending = fmt.Sprintf("which still answered %d", a.Example.Status)
	}
	d.say("That was in requests%s, %s.", when(routes != nil, " to "+words.List(routes, mostListed)), ending)
	d.about(a.Example)
	if d.ask = askRequests; a.Example.Endpoint != nil {
		d.route = a.Example.Endpoint.Key.Name
	}
}

func (d *draft) aboutCall(c *model.Call) {
	d.Evidence["peer"], d.Evidence["operation"] = peerOf(c), c.Name
	if c.Status != 0 {
		d.Evidence["status"] = c.Status
	}
	if c.Failure != "" {
		d.Evidence["failure"] = c.Failure
	}
}

func peerOf(c *model.Call) string {
	w := c.Group.Work
	if w.Host == "" && w.System == frames.SystemGRPC {
		return "a gRPC server"
	}
	return words.Clip(cmp.Or(w.Host, w.System, "another system"))
}

func callName(c *model.Call) string {
	if c.Group.IsHTTP() {
		return words.Clip(c.Name)
	}
	return operationOf(c)
}

func callEnding(c *model.Call) string {
	return failedHow(&model.Request{Failure: c.Failure, Status: c.Status})
}
