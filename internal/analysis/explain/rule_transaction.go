package explain

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// openTransaction guesses that a slow statement waited for a lock, if another request's
// transaction had locked in the same table and was open meanwhile. Only the database knows.
func openTransaction(s *study, f *finding) {
	wait := f.root()
	if wait.kind != Call || wait.call == nil || f.pattern != "" || wait.call.group.count == 0 {
		return
	}
	waiting := s.statementOf(wait.call.name)
	var blocker *hold
	var lock tableLock
	var longest time.Duration
	var blocked []interval
	for _, tx := range s.holds.transactions {
		if tx.request == nil || tx.request.ID == f.request.ID || tx.request == wait.request {
			continue
		}
		for _, l := range tx.locks {
			held := interval{l.ended, tx.to}.overlap(wait.call.interval)
			if !l.blocks(waiting) || held.length() == 0 {
				continue
			}
			if blocked = append(blocked, held); held.length() > longest {
				blocker, lock, longest = tx, l, held.length()
			}
		}
	}
	if blocker == nil || merge(blocked).within(wait.call.interval) < wait.call.length()/2 {
		return
	}

	state := "open"
	if blocker.leaked() {
		state = "open, and ended without closing it"
	}
	wait.because = fmt.Sprintf("it probably waited for a lock, since %s had a transaction on %s %s", label(blocker.request), lock.table, state)
	text := fmt.Sprintf("That is a guess. The transaction began in %s, ran `%s`, and was open for %s", blocker.stack.place, words.Clip(lock.text), words.Duration(blocker.length()))
	during := interval{lock.ended, blocker.to}.overlap(wait.call.interval).overlap(blocker.request.interval())
	if did := s.mainStep(s.goroutineOf(blocker.request), during); did != nil {
		text += " while its request " + did.did(Frame{})
	}
	f.more = append(f.more, text+".")
	f.pattern, f.sameAs = OpenTransaction, fmt.Sprint("transaction ", lock.table, blocker.stack.path)
	f.Guess = f.Guess || wait == f.steps[0]
	f.holders = []Holder{(&holdingPlace{longest: blocker, holds: []*hold{blocker}}).holder()}
	f.holders[0].Leaked = blocker.leaked()
}
