package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// LogsErrors is a line that logs errors steadily, or that has logged a panic.
type LogsErrors struct {
	*model.ErrorLog
	// Steady is false for a few panics. Stopped says that it has not logged lately.
	Steady, Stopped bool
}

func errorLogs(f *Facts) (found []*Finding) {
	for _, l := range slices.SortedStableFunc(slices.Values(f.Trouble.Logs), func(a, b *model.ErrorLog) int { return cmp.Compare(b.Count, a.Count) }) {
		fault := LogsErrors{l, f.isSteady(l), f.hasStopped(&l.Recurrence)}
		panicked := l.Panic.Func != ""
		if panicked && f.failedByPanic(l.Panic) || !panicked && !fault.Steady {
			continue
		}
		finding := &Finding{
			Severity: warningIf(fault.Steady && !fault.Stopped && (!l.ByWords || panicked)), Basis: Declared, Fault: fault, At: l.At, Culprits: proven(l.Panic, l.At),
			Key: CauseKey{Func: l.At.Func, Culprit: l.Panic.Func, Object: lineName(l)},
		}
		if l.ByWords && !panicked {
			finding.Basis = ByName
		}
		found = append(found, finding)
	}
	return found
}

// lineName tells a function's lines apart without their numbers, which differ between builds.
func lineName(l *model.ErrorLog) string {
	file, _, _ := strings.Cut(cmp.Or(l.Source, path.Base(l.At.File)), ":")
	if l.Varies {
		return file
	}
	return file + " " + l.Message
}

// isSteady reports whether a line logs again and again, and for more than the odd request.
func (f *Facts) isSteady(l *model.ErrorLog) bool {
	if l.Moments < threshold.SteadyMoments || l.Period() > threshold.SeldomLogged {
		return false
	}
	if 2*l.InRequests < l.Count {
		return true
	}
	// Some lines are logged after their request has ended, by a goroutine that it started.
	logging, requests := l.InRequests, f.Declared()
	if 2*l.Ended >= min(l.InRequests, l.Moments) {
		logging, requests = l.Ended, 0
		for _, e := range l.Endpoints {
			requests += e.Ended
		}
	}
	share := float64(logging) / float64(max(requests, 1))
	if 2*l.Canceled > l.Count {
		return share >= threshold.CanceledShare
	}
	return share >= threshold.FailingCallShare || l.Period() <= threshold.OftenLogged
}

// failedByPanic reports whether the panic of a line is told as its request's failure.
func (f *Facts) failedByPanic(at model.Frame) bool {
	return slices.ContainsFunc(f.Endpoints, func(e *model.Endpoint) bool { return panicOf(e) == at })
}

// panicOf returns the line that panicked in one of an endpoint's requests, or zero.
func panicOf(e *model.Endpoint) model.Frame {
	if e.Failure == nil || e.Failure.Clue == nil || !e.Failure.Clue.Panic {
		return model.Frame{}
	}
	return e.Failure.Clue.At
}
