package profile

import (
	"cmp"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// maxJoined bounds the bytes of the samples that wait for a route, and those of
// each generation of ended activities.
const maxJoined = 4 << 20

// routeJoin finds the route of samples that carry an activity but no route
// label. Some routers name the route only after the handler has begun, and then
// it is known from the request's own record, which may come before or after.
// Only that record has the path, too.
type routeJoin struct {
	emit func(sample)
	want string // the route, path or shape to keep, or ""

	waiting       map[uint64][]sample // by an activity that is still open
	recent, older map[uint64]ending

	waitingBytes, recentBytes, olderBytes memory.Meter
}

// ending is an activity that has ended: a request, or something within parent.
type ending struct {
	parent  uint64
	route   string
	onRoute bool
}

func (s *sample) size() int {
	size := memory.EntrySize + len(s.state)
	for _, l := range s.labels {
		size += len(l.Key) + len(l.Value)
	}
	return size
}

// add emits s once its route is known, or known to be out of reach.
func (j *routeJoin) add(activity uint64, s sample) {
	const maxDepth = 64 // a damaged file may hold a cycle
	s.onRoute = j.want == "" || sameRoute(j.want, s.route)
	for depth := 0; activity != 0 && (s.route == "" || !s.onRoute) && depth < maxDepth; depth++ {
		e, ok := j.recent[activity]
		if !ok {
			e, ok = j.older[activity]
		}
		if !ok {
			if !j.waitingBytes.Within(maxJoined) || j.waiting == nil {
				j.flush()
			}
			j.waiting[activity] = append(j.waiting[activity], s)
			j.waitingBytes.Used += s.size()
			return
		}
		activity, s.route = e.parent, cmp.Or(s.route, e.route)
		s.onRoute = s.onRoute || e.onRoute || sameRoute(j.want, s.route)
	}
	j.emit(s)
}

// end takes the record that ends an activity.
func (j *routeJoin) end(r *event.Record) {
	e := ending{parent: r.Parent}
	if r.Schema.Role == event.RoleRequest {
		w := r.Work()
		e = ending{route: w.Route, onRoute: w.IsOn(j.want)}
	}
	if !j.recentBytes.Within(maxJoined) || j.recent == nil {
		j.recent, j.older = map[uint64]ending{}, j.recent
		j.recentBytes, j.olderBytes = j.olderBytes, j.recentBytes
		j.recentBytes.Used = 0
	}
	j.recent[r.Activity] = e
	j.recentBytes.Used += memory.EntrySize + len(e.route)
	samples := j.waiting[r.Activity]
	delete(j.waiting, r.Activity)
	for _, s := range samples {
		j.waitingBytes.GiveBack(s.size())
		j.add(r.Activity, s)
	}
}

// flush gives up on the samples that still wait.
func (j *routeJoin) flush() {
	for _, samples := range j.waiting {
		for _, s := range samples {
			j.emit(s)
		}
	}
	j.waiting, j.waitingBytes.Used = map[uint64][]sample{}, 0
}
