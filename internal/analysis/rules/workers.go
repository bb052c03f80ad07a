package rules

import "github.com/diagpipe/diagpipe/internal/analysis/model"

// ChildUnfinished is a wait that timed out or has not ended, while a goroutine that the
// request had started was still doing the cause's Behind.
type ChildUnfinished struct{}

func unfinishedChild(f *Facts, d *model.Delay, c Cause) (Cause, bool) {
	wait := c.Wait.Own()
	if wait.Kind != model.Timeout && (wait.Kind != model.Channel || !wait.Unending || c.Guess) {
		return c, false
	}
	did := f.UnfinishedChild(d.Request, wait)
	if did == nil {
		return c, false
	}
	if did.Kind == model.Timeout { // the same timeout may have ended this wait too, which says nothing new
		did.Kind = model.Channel
	}
	c.Detail, c.Behind, c.starved = ChildUnfinished{}, did, wait.Kind == model.Channel && did.Kind == model.Runnable
	return c, true
}

// WorkerBusy is a wait on a channel, while the goroutine that serves it was doing the cause's Behind.
type WorkerBusy struct{ ByName, Asked bool }

// busyWorker is a guess: the trace does not name channels, and a worker may be one of several.
func busyWorker(f *Facts, _ *model.Delay, c Cause) (Cause, bool) {
	wait := c.Wait.Root()
	if wait.Kind != model.Channel && wait.Kind != model.Timeout || wait != c.Wait.Own() {
		return c, false
	}
	worker := f.BusyWorker(wait)
	if worker == nil {
		return c, false
	}
	c.Pattern, c.Detail, c.Behind, c.Guess = BusyWorker, WorkerBusy{worker.ByName, worker.Asked}, worker.Step, true
	c.key = CauseKey{Pattern: BusyWorker, Culprit: worker.Stack.Place.Func, Path: worker.Stack.Path}
	return c, true
}
