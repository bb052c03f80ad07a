package render

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/words"
)

var nativeWords = map[rules.NativePart]struct{ part, advice string }{
	rules.CHeap:        {"C's heap", "Free what C allocates, C.CString's copies too, and close the library's statements, handles and images."},
	rules.Anonymous:    {"anonymous mappings", "Unmap what is mapped, and close what a library with an allocator of its own has opened."},
	rules.ThreadStacks: {"the stacks of threads", "Bound how many goroutines are in C at once, and join or detach the threads that C starts."},
	rules.SharedMemory: {"shared memory", "Unmap or detach each segment when it is done with."},
}

func (d *draft) nativeLeak(l rules.NativeLeak) {
	rate, took := l.Rise.PerSecond(), words.Duration(l.Rise.Span())
	if l.Part == rules.FileMappings {
		d.say("The mappings of files grew by %s in %s, to %s. The most are of %s.",
			words.Number(l.Rise.Change()), took, words.Number(l.Rise.Last()), words.Clip(d.result.Outside.Now.MostMapped))
		d.Advice = "Unmap each file when it is done with: closing it does not. At vm.max_map_count, usually 65,530, Go's own allocations fail too."
		d.Evidence = Evidence{"growth": l.Rise.Change(), "mappings": l.Rise.Last()}
	} else {
		d.say("Memory outside Go grew by %s in %s, to %s, and still grows by %s a second%s.", words.Size(l.Rise.Change()), took, words.Size(l.Rise.Last()),
			words.Size(int64(rate)), when(!d.result.Outside.Now.Estimated, ", mostly in "+nativeWords[l.Part].part))
		d.Advice = nativeWords[l.Part].advice + " GOMEMLIMIT does not cover it. If it is a cache that is still filling, ask again later."
		d.Evidence = Evidence{"growthBytes": l.Rise.Change(), "bytesPerSecond": rate, "bytes": l.Rise.Last()}
	}
	d.Evidence["part"] = l.Part
	d.say("%s", when(l.Left > 0, fmt.Sprintf("At that pace the container reaches its limit of %s in %s.", words.Size(l.Limit), l.Left)))
	switch {
	case len(l.Calls) > 0:
		d.say("Which call keeps it is a guess. The likeliest is %s.", outsideCall(l.Calls[0]))
		for _, call := range l.Calls[1:] {
			d.Details = append(d.Details, fmt.Sprintf("Another candidate is %s.", outsideCall(call)))
		}
	case d.result.Census.Watched.Length() > 0:
		d.say("No call of C or mmap was seen that could be why: it may be a thread of C's own, or memory that was mapped earlier.")
	default:
		d.say("Only the execution trace of go.sched lists the calls of C and mmap that could be why.")
	}
	if d.target.Server != "" {
		d.ask = askHeap
	}
}

func outsideCall(c *model.OutsideCall) string {
	return fmt.Sprintf("%s, which called %s%s %s%s", c.At, when(c.IsC, "C."), c.Callee, words.Count(c.Count, "time"), when(c.Library.Name != "", " through "+c.Library.Name))
}
