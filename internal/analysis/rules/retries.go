package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// Retrying is a call that is repeated, and fails again.
type Retrying struct {
	// Attempts is the call that took the most.
	*model.Attempts
	// Layers has the attempts that each layer of retries makes, outermost first. Their product is the count.
	Layers []int
	// Guess says that it may be a loop over items, which goes on when one fails.
	Guess bool
	// All has the figures of a whole recording. It is nil for one request.
	All *model.Retried
}

func retryingOf(longest ...*model.Attempts) Retrying {
	a := longest[0]
	return Retrying{Attempts: a, Layers: layersOf(longest), Guess: !a.Mended && !a.BacksOff() && !isMixed(a.Repeats)}
}

// isMixed reports whether some of the attempts came by another way than the first, as a library's own repeats may.
func isMixed(repeats []model.Repeat) bool {
	return slices.ContainsFunc(repeats, func(r model.Repeat) bool { return !r.AsFirst })
}

// culprits returns the line that makes the call, and then its callers, any of which may have a loop.
func (r Retrying) culprits() []Culprit {
	const mostCallers = 3
	stack := r.First.Group.Stack
	callers := slices.DeleteFunc(slices.Clone(stack.Frames), func(f model.Frame) bool { return !f.User || f == stack.Place })
	return append(culprits(r.Guess, stack.Place), guessed(callers[:min(len(callers), mostCallers)]...)...)
}

func retries(f *Facts) (found []*Finding) {
	targets := slices.SortedStableFunc(slices.Values(f.Trouble.Targets), func(a, b *model.Target) int { return cmp.Compare(b.Retried.Attempts, a.Retried.Attempts) })
	for _, t := range targets {
		all := &t.Retried
		if len(all.Longest) == 0 {
			continue
		}
		often := all.Calls >= threshold.SeveralRequests && float64(all.Calls) >= threshold.FailingCallShare*float64(t.Calls-all.Attempts+all.Calls)
		fault := retryingOf(all.Longest...)
		// A loop over items is as long as its list, and retries all give up at the same count.
		varies := fault.Guess && float64(all.Attempts) < threshold.FullRuns*float64(all.Calls*fault.Count)
		at := fault.First.Group.Stack.Place
		key := CauseKey{Pattern: Retry, Func: at.Func, Object: t.Work.System + " " + t.Work.Host}
		if varies || !often && (fault.Guess || fault.Count < threshold.ManyCalls) || slices.ContainsFunc(found, func(f *Finding) bool { return f.Key == key }) {
			continue
		}
		fault.All = all
		finding := &Finding{Severity: criticalIf(failsRequests(all.Affected)), Basis: Declared, Key: key, Fault: fault, At: at, Culprits: fault.culprits()}
		if fault.Guess {
			finding.Basis = Inferred
		}
		found = append(found, finding)
	}
	return found
}

// retriedCall finds time that went to the attempts of a call that fails, or to the pauses between them.
func retriedCall(_ *Facts, d *model.Delay, c Cause) (Cause, bool) {
	st := c.Wait.Root()
	var worst *model.Attempts
	attempts := 0
	for _, a := range d.Retries {
		pausing := st.Call == nil && (st.Kind == model.Sleep || st.Kind == model.Timeout || st.Kind == model.Channel || st.Kind.IsRemote()) &&
			a.From < st.Middle() && st.Middle() < a.To && st.Stack.SharesCaller(a.First.Group.Stack)
		if a.Failures() > 1 && (pausing || st.Call != nil && st.Call.Group == a.First.Group) {
			if attempts += a.Count; worst == nil || a.Count > worst.Count {
				worst = a
			}
		}
	}
	if worst == nil || st.Call != nil && 2*attempts <= st.Call.Group.Count {
		return c, false
	}
	fault := retryingOf(worst)
	c.Pattern, c.Detail = Retry, fault
	c.key = CauseKey{Pattern: Retry, Func: worst.First.Group.Stack.Place.Func, Object: worst.First.Group.Work.Name()}
	return c, true
}

// MainRetries returns the retries that took most of a request's time, if any did.
func (e *Explanation) MainRetries() (Retrying, bool) {
	for _, a := range e.Retries {
		if a.Failures() > 1 && a.Length() > e.Request.Duration/2 {
			return retryingOf(a), true
		}
	}
	return Retrying{}, false
}

// layersOf finds the loops within loops behind some runs of the same length. An inner loop
// shows where it starts afresh: in the stack, or in pauses that go through the same steps again.
func layersOf(runs []*model.Attempts) (layers []int) {
	steps := slices.Clone(runs[0].Repeats)
	if len(steps) != runs[0].Count-1 {
		return []int{runs[0].Count}
	}
	for i := range steps { // the median, since a pause may have jitter, or have waited for a CPU
		var pauses []time.Duration
		for _, a := range runs {
			if i < len(a.Repeats) {
				pauses = append(pauses, a.Repeats[i].Pause)
			}
		}
		slices.Sort(pauses)
		steps[i].Pause = pauses[(len(pauses)-1)/2]
	}
	for len(steps) > 0 {
		inner := innermostLoop(steps)
		var outer []model.Repeat
		for i := inner - 1; i < len(steps); i += inner {
			outer = append(outer, steps[i])
		}
		layers, steps = slices.Insert(layers, 0, inner), outer
	}
	return layers
}

// innermostLoop returns how many attempts the innermost loop makes, which may be all of them.
func innermostLoop(steps []model.Repeat) int {
	count := len(steps) + 1
	for _, restarts := range []func([]model.Repeat, int) bool{stackRestarts, pausesRestart} {
		for inner := 2; inner <= count/2; inner++ {
			if count%inner == 0 && restarts(steps, inner) {
				return inner
			}
		}
	}
	return count
}

// stackRestarts reports whether just the first attempt of each round has the first's stack.
func stackRestarts(steps []model.Repeat, round int) bool {
	for i, s := range steps {
		if s.AsFirst != ((i+1)%round == 0) {
			return false
		}
	}
	return true
}

// pausesRestart reports whether each round has the pauses of the first, and one loop with a fixed pause would not.
func pausesRestart(steps []model.Repeat, round int) bool {
	first, last := steps[0].Pause, steps[round-2].Pause
	for i, s := range steps {
		between := (i+1)%round == 0
		if between && isSamePause(first, last) && isSamePause(s.Pause, first) || !between && !isSamePause(s.Pause, steps[i%round].Pause) {
			return false
		}
	}
	return true
}

func isSamePause(a, b time.Duration) bool {
	return float64(max(a, b)-threshold.BackOff) <= threshold.SamePause*float64(min(a, b))
}
