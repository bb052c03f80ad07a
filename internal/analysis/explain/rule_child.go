package explain

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/frames"
)

// unfinishedChild explains a wait that timed out, or has not ended, by what the oldest
// goroutine that the request had started was still doing.
func unfinishedChild(s *study, f *finding) {
	wait := f.steps[0]
	if wait.g == nil || wait.kind != Timeout && (wait.kind != Channel || !wait.unending || f.Guess) {
		return
	}
	var oldest *goroutine
	for _, g := range s.goroutines {
		if !startedBy(g, wait.g, f.request.interval().from) || oldest != nil && g.created > oldest.created {
			continue
		}
		late := g.find(wait.from + (wait.to-wait.from)*3/4)
		if late >= 0 && g.segments[max(g.find(wait.to-1), 0)].state() != frames.Gone && s.identify(g, late).User {
			oldest = g
		}
	}
	did := s.mainStep(oldest, wait.interval)
	if did == nil {
		return
	}
	// The timeout may have ended this wait too, which says nothing new.
	if did.kind == Timeout {
		did.kind = Channel
	}
	f.child, f.starved = did, wait.kind == Channel && did.kind == Runnable
	if wait.kind == Timeout {
		f.more = append(f.more, fmt.Sprintf("Until then, a goroutine that it had started %s.", did.did(Frame{})))
	} else {
		f.more = append(f.more, fmt.Sprintf("A goroutine that it had started %s.", did.did(Frame{})))
	}
}
