package explain

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// manyCalls is how many calls from one place make an N+1.
const manyCalls = 10

// repeatedCalls finds time that went to many small calls, and not to a slow one.
func repeatedCalls(_ *study, f *finding) {
	st := f.root()
	longest := st.length()
	if st.call != nil {
		longest = st.call.length()
	}
	if !isRemote(st.kind) || st.roundTrips < manyCalls || longest > st.total/2 || st.call != nil && st.call.group.work.Stream {
		return
	}
	times, took := words.Number(st.roundTrips), words.Duration(st.total)
	switch {
	case st.call == nil && st.library() == "":
		st.deed = fmt.Sprintf("spent %s in %s round trips over the network%s", took, times, st.origin())
	case st.call == nil:
		st.deed = fmt.Sprintf("spent %s in %s round trips to %s%s", took, times, st.peer(), st.origin())
	case st.call.group.isHTTP() || st.system() == frames.SystemHTTP:
		st.deed = fmt.Sprintf("spent %s in %s outbound calls such as %s%s", took, times, words.Clip(st.call.name), st.origin())
	case st.isRPC():
		st.deed = fmt.Sprintf("called %s %s times, for %s%s", st.operation(), times, took, st.origin())
	default:
		st.deed = fmt.Sprintf("ran %s on %s %s times, for %s%s", st.operation(), st.peer(), times, took, st.origin())
	}
	f.pattern = NPlusOne
	if system := st.system(); system == "" || system == frames.SystemHTTP || system == frames.SystemGRPC {
		f.more = append(f.more, "That looks like an N+1: a call for each item, where one call might fetch them all.")
	} else {
		f.more = append(f.more, "That looks like an N+1 query.")
	}
}
