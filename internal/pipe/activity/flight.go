package activity

import (
	"cmp"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Flight is a request or a call that has not ended.
type Flight struct {
	ID, Parent uint64
	Name
	Start int64 // by rt.Now
	// Request is the request that this is or is part of, or 0. It may have ended.
	Request uint64
	// RequestName names that request for a call, as [event.Work.Name] does.
	RequestName string
	// Earlier says that it began while nobody listened, so that it has no parent, labels or marks.
	Earlier bool
	// Goroutine began it. It is known of what is held and of requests that are not nested, in the fast build.
	Goroutine uint64
	// Stack is that of its start, as [pipe.Extra] holds one. It must not be changed.
	Stack []uintptr
}

// InFlight returns the requests being served, in the order of [Oldest]. Of those that
// began while nothing was watched, only jobs are known.
func InFlight() []Flight {
	list, _ := Oldest(Request, math.MaxInt)
	return list
}

// Calls returns the calls of every kind that have not ended, in the order of [Oldest].
func Calls() []Flight {
	list, _ := Oldest(Client, math.MaxInt)
	return list
}

// Oldest returns up to n open activities of a kind, and how many there are. They come oldest
// first. But jobs that began while nobody listened come after the other requests, since they may
// never have been ended, and streams come last. So neither crowds out what is stuck.
func Oldest(kind Kind, n int) (list []Flight, total int) {
	return oldest(kind, n, func(*Activity) bool { return true })
}

// oldest takes all earlier work of the kind, and the activities that are wanted.
func oldest(kind Kind, n int, wanted func(*Activity) bool) (list []Flight, total int) {
	type entry struct {
		rank int
		Ticket
		activity *Activity // nil if it has a slot
	}
	const usual, earlierJob, stream = 0, 1, 2
	var found []entry
	for _, a := range openActivities() {
		switch {
		case a.name.Kind != kind || !wanted(a):
		case a.current().Stream:
			found = append(found, entry{stream, Ticket{id: a.id}, a})
		default:
			found = append(found, entry{usual, Ticket{id: a.id}, a})
		}
	}
	for _, t := range earlierWork(kind) {
		if kind == Request {
			found = append(found, entry{earlierJob, t, nil})
		} else {
			found = append(found, entry{usual, t, nil})
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.id, b.id)) })

	total = len(found)
	list = make([]Flight, 0, min(n, total))
	for _, e := range found[:cap(list)] {
		if e.activity != nil {
			list = append(list, e.activity.flight())
		} else if f, ok := e.Flight(); ok {
			list = append(list, f)
		} else {
			total--
		}
	}
	return list, total
}

func (a *Activity) flight() Flight {
	f := Flight{ID: a.id, Parent: a.parent, Name: a.Name(), Start: a.start, Goroutine: a.goroutine, Stack: a.stack()}
	if a.request != nil {
		f.Request = a.request.id
	}
	if a.request != nil && a.request != a {
		name := a.request.Name()
		f.RequestName = name.Work().Name()
	}
	return f
}

// Jobs returns up to n requests whose goroutine is known, oldest first, without streams.
func Jobs(n int) []Flight {
	return oldestOf(Request, n, func(a *Activity) bool { return a.goroutine != 0 && !a.current().Stream })
}

// Checkouts returns up to n holds of a pool's connection, oldest first.
func Checkouts(n int) []Flight {
	return oldestOf(Client, n, func(a *Activity) bool { return a.name.Call.Stored() == event.PoolHold })
}

func oldestOf(kind Kind, n int, wanted func(*Activity) bool) []Flight {
	list, _ := oldest(kind, n, wanted)
	slices.SortFunc(list, func(a, b Flight) int { return cmp.Compare(a.ID, b.ID) })
	return list
}
