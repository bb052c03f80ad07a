package explain

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// leakedTransactions explains a wait for a pool that nobody gave anything back to, when no
// integration recorded its holders. database/sql keeps a goroutine for each open
// transaction, and the trace shows who started that.
func leakedTransactions(s *study, f *finding) {
	wait := f.root()
	if wait.kind != Pool || wait.g == nil || !wait.stack.pool || f.holders != nil || wait.waker != nil && !wait.ender.has(frames.Cancel) {
		return
	}
	var begun []*hold
	older := 0
	for _, h := range s.holds.watched {
		switch {
		case wait.stack.library.System != frames.SystemSQL, h.from > wait.from, h.to < wait.to:
		case h.stack == emptyStack:
			older++
		case h.leaked():
			begun = append(begun, h)
		}
	}
	if places := byPlace(begun, wait.interval); len(places) > 0 {
		// Nothing says which pool a transaction belongs to.
		s.blameHolders(f, places)
		f.Guess, f.culprit = true, nil
		f.more = append(f.more, "That those came from this pool is a guess.")
		return
	}
	// A short wait may simply have been next in line.
	if wait.length() < stuckFor || s.releasedSince(wait) {
		return
	}
	f.detail = "drained"
	wait.because = "nobody gave one back"
	if older > 0 {
		f.pattern = Leak
		wait.because += fmt.Sprintf(", and %s that began before the recording stayed open", words.Count(older, "transaction"))
		f.more = append(f.more, "That looks like a leak: a path with no Commit or Rollback.")
	}
	f.more = append(f.more, "Who took the connections is a guess that this recording cannot make: it must be running when they are taken, as a trigger's is.")
}

// releasedSince reports whether anyone got a slot of the pool that a step waited for, since that began.
func (s *study) releasedSince(wait *step) bool {
	for _, release := range s.holds.releases {
		if release.at >= wait.from && sameQueue(release.waiter, wait.stack) {
			return true
		}
	}
	return false
}
