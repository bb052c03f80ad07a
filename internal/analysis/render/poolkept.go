package render

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/words"
)

func (d *draft) poolKept(kept *rules.PoolKept) {
	first, text := kept.Takers[0], hangText{&rules.Hang{Facts: kept.Facts}}
	taker := first.Stack.Place.String() + when(first.Request != "", ", in "+words.Clip(first.Request)+",") + when(kept.Guess, " probably")
	taken := words.Count(first.Count, "connection") + when(first.Pool != "", " of the "+words.Clip(first.Pool)+" pool")
	d.ask = askGoroutines
	switch {
	case kept.OwnWaiters:
		d.say("%s holds %s, and waits for another%s. The pool is held by its own waiters, so none can come back.", taker, taken, text.in(first.Holders, first.Stack.Place))
		d.Advice = "Do not ask the pool for a connection while holding one: read the rows to their end first, or run the inner statement on the same transaction. " +
			"A larger pool only needs more callers to hang. A restart ends it for now."
		d.Evidence["pattern"] = "own-waiters"
	case first.Holders != nil:
		d.say("%s has held %s for up to %s, while it %s.", taker, taken, words.Duration(first.For), text.does(first.Holders, first.Stack.Place))
		d.Advice = "Find why that wait does not end. Give it a deadline, or give the connection back before it."
		d.Evidence["pattern"] = "holder-blocked"
	default:
		d.say("%s took %s, the first %s ago, and never gave %s back.", taker, taken, words.Duration(first.For), them(first.Count))
		d.Advice = "Unless it still uses them, this is a leak: look there for a path with no Rollback, Commit, Close or Release."
		d.Evidence["pattern"] = "never-released"
	}
	var others []string
	var holders []rules.Holder
	for i, t := range kept.Takers {
		if holders = append(holders, rules.Holder{At: t.Stack.Place, Stack: t.Stack.Frames, Count: t.Count, Duration: t.For}); i > 0 {
			others = append(others, fmt.Sprintf("%d by %s", t.Count, t.Stack.Place))
		}
	}
	if others != nil {
		d.say("Others have long been held too: %s.", words.List(others, mostListed))
	}
	d.Evidence["holders"] = holders
}
