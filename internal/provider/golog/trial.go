package golog

import (
	"log/slog"
	"time"
)

// The host's ReplaceAttr is what hides its secrets, so no line may be recorded without it. But the
// host never calls it for a line below its level, and may log one while it holds a lock that the
// function takes. So the first such line from each place in the code is a trial, on another goroutine.

const (
	trialWait  = 250 * time.Millisecond
	retryAfter = time.Minute // a busy machine may have been why a trial failed

	withheld = "(withheld: the log handler's ReplaceAttr blocks on this line)"
)

// mayReplace reports whether the host's ReplaceAttr can be called for a record that only sessions want.
func (h *handler) mayReplace(r *slog.Record) bool {
	replace, groups := h.replaceMessage, h.scope.path()
	if replace == nil {
		return true
	}
	if known, ok := h.trials.Load(r.PC); ok {
		if failed := known.(time.Time); failed.IsZero() || time.Since(failed) < retryAfter {
			return failed.IsZero()
		}
	}
	// The trial may outlast the caller's wait, so it gets nothing that the host could change.
	message, attrs := r.Message, make([]slog.Attr, 0, r.NumAttrs())
	for a := range r.Attrs {
		if kind := a.Value.Kind(); kind == slog.KindAny || kind == slog.KindLogValuer || kind == slog.KindGroup {
			a.Value = slog.StringValue("")
		}
		attrs = append(attrs, a)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		replace.message(message)
		for _, a := range attrs {
			replace.apply(groups, a)
		}
	}()
	var failed time.Time
	select {
	case <-done:
	case failed = <-time.After(trialWait):
	}
	h.trials.Store(r.PC, failed)
	return failed.IsZero()
}
