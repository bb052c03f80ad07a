package activity

import (
	"cmp"
	"math"
	"slices"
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
	// Stack is that of a call's start, as [pipe.Extra] holds one. It must not be changed.
	Stack []uintptr
}

// InFlight returns the requests being served, in the order of [Oldest]. One that
// began while nothing was watched is not known.
func InFlight() []Flight {
	list, _ := Oldest(Request, math.MaxInt)
	return list
}

// Calls returns the calls of every kind that have not ended, in the order of [Oldest].
func Calls() []Flight {
	list, _ := Oldest(Client, math.MaxInt)
	return list
}

// Oldest returns up to n open activities of a kind, and how many there are. They
// come oldest first, but streams last, so that those never crowd out what is stuck.
func Oldest(kind Kind, n int) (list []Flight, total int) {
	var found, streams []*Activity
	for _, a := range openActivities() {
		switch {
		case a.name.Kind != kind:
		case a.current().Stream:
			streams = append(streams, a)
		default:
			found = append(found, a)
		}
	}
	byID := func(a, b *Activity) int { return cmp.Compare(a.id, b.id) }
	slices.SortFunc(found, byID)
	slices.SortFunc(streams, byID)
	found = append(found, streams...)

	list = make([]Flight, min(n, len(found)))
	for i := range list {
		list[i] = found[i].flight()
	}
	return list, len(found)
}

func (a *Activity) flight() Flight {
	f := Flight{ID: a.id, Parent: a.parent, Name: a.Name(), Start: a.start, Stack: a.stack}
	if a.request != nil {
		f.Request = a.request.id
	}
	if a.request != nil && a.request != a {
		name := a.request.Name()
		f.RequestName = name.Work().Name()
	}
	return f
}
