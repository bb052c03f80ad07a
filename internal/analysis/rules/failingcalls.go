package rules

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// CallsFail is calls to one peer that fail in one way.
type CallsFail struct {
	model.Affected
	Outcome model.Outcome
	// Call is an example from the target with the most failures, and Targets counts the targets.
	Call    *model.Call
	Targets int
	// Failed is a part of Calls. It leaves out the attempts that a retry made good, and
	// has those that one may have made good, which MaybeMended counts.
	Calls, Failed, MaybeMended int
	// Passed says that they failed for a moment, and have succeeded since.
	Passed bool

	places []model.Frame
}

// Share returns the part of the calls that failed.
func (c *CallsFail) Share() float64 { return float64(c.Failed) / float64(c.Calls) }

func failingCalls(f *Facts) (found []*Finding) {
	var parts []*CallsFail
	for _, t := range f.Trouble.Targets {
		for outcome, calls := range []*model.Unsuccessful{model.Absent: &t.Absent, model.Refused: &t.Refused, model.Broken: &t.Broken} {
			if part := f.failuresOf(t, model.Outcome(outcome), calls); part != nil {
				parts = append(parts, part)
			}
		}
	}
	slices.SortStableFunc(parts, func(a, b *CallsFail) int { return cmp.Compare(b.Failed, a.Failed) })
	// A peer that is down fails every statement, and that is one fault.
	var keys []CauseKey
	byCause := map[CauseKey]*CallsFail{}
	for _, part := range parts {
		if key := keyOfFailure(part.Call); byCause[key] == nil {
			keys, byCause[key] = append(keys, key), part
		} else {
			byCause[key].merge(part)
		}
	}
	for _, key := range keys {
		fault := byCause[key]
		if severity, ok := fault.severity(); ok {
			found = append(found, &Finding{Severity: severity, Basis: Declared, Key: key, Fault: fault, At: fault.places[0], Culprits: proven(fault.places...)})
		}
	}
	return append(found, canceledWork(f)...)
}

// failuresOf returns nil unless more of a target's calls ended in some way than do in a sound service.
func (f *Facts) failuresOf(t *model.Target, outcome model.Outcome, calls *model.Unsuccessful) *CallsFail {
	if calls == nil || calls.Call == nil {
		return nil
	}
	part := &CallsFail{
		Outcome: outcome, Call: calls.Call, Targets: 1, Calls: t.Calls, Failed: calls.Count, places: []model.Frame{calls.Call.Group.Stack.Place},
		Passed: calls.Length() <= threshold.Moment && t.LastSuccess > calls.To && f.hasStopped(&calls.Recurrence),
	}
	part.Merge(calls.Affected)
	least := threshold.RefusedShare
	if outcome == model.Broken {
		least, part.MaybeMended = threshold.FailingCallShare, t.MaybeMended
		part.Calls, part.Failed = part.Calls-t.Mended, part.Failed-t.Mended
	} else if t.LastSuccess != 0 && t.Calls < threshold.ManyRefusals {
		return nil
	}
	if part.Failed <= 0 || part.Share() < least {
		return nil
	}
	return part
}

// hasStopped reports whether something has not happened for longer than its pace explains.
func (f *Facts) hasStopped(r *model.Recurrence) bool {
	return time.Duration(f.Span.To-r.To) > max(threshold.QuietPeriods*r.Period(), threshold.Quiet)
}

// keyOfFailure leaves out the numbers in a failure's text, such as ports.
func keyOfFailure(c *model.Call) CauseKey {
	how := strings.Join(strings.FieldsFunc(c.Failure, unicode.IsDigit), "")
	if c.Status != 0 {
		how = strconv.Itoa(c.Status)
	}
	w := c.Group.Work
	if w.System == frames.SystemGRPC { // its service is all that is known of the peer
		w.Host = path.Dir(w.Operation)
	}
	return CauseKey{Object: w.System + " " + w.Host + " " + how}
}

func (c *CallsFail) merge(other *CallsFail) {
	c.Merge(other.Affected)
	c.Targets, c.Calls, c.Failed, c.MaybeMended = c.Targets+1, c.Calls+other.Calls, c.Failed+other.Failed, c.MaybeMended+other.MaybeMended
	c.Passed, c.places = c.Passed && other.Passed, append(c.places, other.places...)
}

// InDoubt reports whether the calls would be no fault if retries made good all that they may have.
func (c *CallsFail) InDoubt() bool {
	sure := c.Failed - c.MaybeMended
	return c.MaybeMended > 0 && (sure < threshold.Failures || float64(sure) < threshold.FailingCallShare*float64(c.Calls-c.MaybeMended))
}

func (c *CallsFail) severity() (severity Severity, found bool) {
	switch {
	case c.Outcome != model.Broken:
		// Every request may really ask for what is not there.
		return warningIf(c.Outcome == model.Refused), c.Failed >= threshold.ManyRefusals
	case c.Failed < threshold.Failures:
		// A call that is seldom made may always fail. If its request failed too, that is told already.
		return Note, c.Failed == c.Calls && c.Affected.Failed == 0
	case c.Passed, c.InDoubt():
		return Note, true
	}
	return criticalIf(failsRequests(c.Affected)), true
}

// failsRequests reports whether some trouble comes with the outage of a route.
func failsRequests(a model.Affected) bool {
	return a.Failed >= threshold.Failures && 2*a.Failed > a.Ended && slices.ContainsFunc(a.Endpoints, func(e *model.Endpoint) bool {
		return e.Failed >= threshold.Failures && Failing{e}.Share() >= threshold.OutageShare
	})
}
