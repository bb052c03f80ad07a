package model

import "slices"

// fanOut is a pass of a loop and a goroutine that it started, of which one is the request. One pass does not
// show which: its helpers may end before it waits for them, or be slow to end after they have answered.
type fanOut struct {
	loop   *runner
	spawn  *spawn
	within bool // the goroutine did all its work during the pass
}

// doubtfulPass is either of the two, and waits for what the rest of the log shows of its loop.
type doubtfulPass struct {
	foundPass
	fanOut
}

func (n *inference) decide(p *doubtfulPass) {
	if isHelper := p.spawn.awaited || p.within && p.loop.line != nil && p.loop.line.fansOut > 0; isHelper == (p.Kind == Consumed) {
		n.count(p.foundPass)
	}
}

// maxUndecided is how many goroutines may wait for the one that started them to turn out a loop, as it does when its first pass ends.
const maxUndecided = 4096

// decideAllBut leaves at most some undecided.
func (n *inference) decideAllBut(most int) {
	n.doubtful = slices.DeleteFunc(n.doubtful, func(p doubtfulPass) bool {
		if most > 0 && p.loop.line == nil && !p.loop.gone {
			most--
			return false
		}
		n.decide(&p)
		return true
	})
}
