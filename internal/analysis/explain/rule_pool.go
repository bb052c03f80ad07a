package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// poolHolders says who had a pool's connections during a wait for one, where an
// integration recorded that. It is a fact, unlike what the trace alone can say.
func poolHolders(s *study, f *finding) {
	wait := f.root()
	if wait.kind != Pool {
		return
	}
	// One pool that has run dry is one cause, whoever each request waited for.
	pool := s.poolOf(wait)
	f.sameAs = fmt.Sprint("pool ", pool, " ", cmp.Or(wait.library(), wait.at.Func))
	if last := f.steps[len(f.steps)-1]; last != wait && hasPlace(last.kind) || last.kind == Running {
		f.detail = strconv.Itoa(last.stack.path)
	} else {
		f.starved = last.kind == Runnable && f.explained > f.Duration/2
	}
	places := s.placesHolding(wait.interval, func(h *hold) bool { return h.name == pool })
	// Connections that were taken before the recording began leave no record.
	if pool == "" || len(places) == 0 || places[0].time < wait.length()/4 {
		return
	}
	wait.knownSystem = places[0].longest.system
	s.blameHolders(f, places)
}

// poolOf returns the name of the pool that a step waited for, or "".
func (s *study) poolOf(wait *step) string {
	if wait.call != nil && wait.call.group.work.Kind == event.PoolWait {
		return wait.call.name
	}
	if !wait.stack.pool {
		return ""
	}
	// Its wait was not recorded, but the same code has had a connection at other times.
	if name, ok := s.holds.poolAt[wait.stack.path]; ok {
		return name
	}
	name := ""
	for _, h := range s.holds.connections {
		if h.overlap(wait.interval).length() > wait.length()/2 && s.stacks.uses(h.stack, wait.stack.library) {
			if name != "" && name != h.name {
				return ""
			}
			name = h.name
		}
	}
	return name
}

// holdingPlace is the holds that were taken at one place.
type holdingPlace struct {
	longest *hold
	holds   []*hold
	time    time.Duration // that they overlap the wait, in all
	leaked  int
}

// placesHolding returns the places that held connections during a wait, the worst first.
func (s *study) placesHolding(wait interval, wanted func(*hold) bool) []*holdingPlace {
	var during []*hold
	for _, h := range s.holds.connections {
		if h.from >= wait.to {
			break
		}
		if h.to > wait.from && wanted(h) {
			during = append(during, h)
		}
	}
	return byPlace(during, wait)
}

func byPlace(holds []*hold, wait interval) []*holdingPlace {
	var places []*holdingPlace
	byPath := map[int]*holdingPlace{}
	for _, h := range holds {
		p := byPath[h.stack.path]
		if p == nil {
			p = &holdingPlace{longest: h}
			byPath[h.stack.path], places = p, append(places, p)
		}
		p.holds, p.time = append(p.holds, h), p.time+h.overlap(wait).length()
		if h.leaked() {
			p.leaked++
		}
		if cmp.Or(compareBools(h.leaked(), p.longest.leaked()), cmp.Compare(h.overlap(wait).length(), p.longest.overlap(wait).length())) > 0 {
			p.longest = h
		}
	}
	slices.SortStableFunc(places, func(a, b *holdingPlace) int { return cmp.Compare(b.time, a.time) })
	return places
}

// blameHolders makes the worst of the places the cause of a wait for a pool.
func (s *study) blameHolders(f *finding, places []*holdingPlace) {
	const mostHolders = 5
	for _, p := range places[:min(len(places), mostHolders)] {
		f.holders = append(f.holders, p.holder())
	}
	wait, worst := f.root(), places[0]
	h, n := worst.longest, words.Count(len(worst.holds), "connection")
	f.culprit = &Culprit{Frame: h.stack.place, Kind: Unknown, Request: h.request}
	f.Guess, f.starved, f.detail = false, false, fmt.Sprint("held ", h.stack.path)
	proven := max(f.proven, 1)
	f.steps, f.Chain = f.steps[:proven], f.Chain[:proven-1]

	taker := "code whose place was not recorded"
	if h.stack != emptyStack {
		taker = callChain(h.stack.place, h.stack.callers)
	}
	if h.request != nil {
		taker += ", in " + label(h.request) + ","
	}
	if worst.leaked > 0 {
		f.pattern = Leak
		wait.because = fmt.Sprintf("%s took %s and never gave %s back", taker, words.Count(worst.leaked, "connection"), itOrThem(worst.leaked))
		f.more = append(f.more, "That request has ended, so this is a leak: look there for a path with no Rollback, Commit, Close or Release.")
		return
	}
	wait.because = fmt.Sprintf("%s held one for %s", taker, words.Duration(h.length()))
	if did := s.mainStep(s.goroutineOf(h.request), h.overlap(wait.interval)); did != nil {
		wait.because += " while it " + did.did(h.stack.place)
		f.culprit.Kind, f.culprit.Doing = did.kind, did.at
		// A holder that only waited for a CPU met what any other would have.
		f.starved = did.kind == Runnable && did.total > h.overlap(wait.interval).length()/2
	}
	if len(worst.holds) > 1 {
		f.more = append(f.more, fmt.Sprintf("That code had %s during the wait.", n))
	}
	if len(places) > 1 && places[1].time > worst.time/2 && places[1].longest.stack.place != h.stack.place {
		f.more = append(f.more, fmt.Sprintf("%s had %s too.", places[1].longest.stack.place, words.Count(len(places[1].holds), "connection")))
	}
}

func (p *holdingPlace) holder() Holder {
	h := p.longest
	return Holder{At: h.stack.place, Stack: h.stack.output, Count: len(p.holds), Duration: h.length(), Request: h.request, Leaked: p.leaked > 0}
}

func itOrThem(n int) string {
	if n == 1 {
		return "it"
	}
	return "them"
}
