package activity

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Label is the pprof label that carries an activity's id, in decimal.
const Label = rt.OwnerLabel

// labelsRoutes reports whether requests get the route label. Where labels have no
// hidden owner, it is all that joins a request to its stack.
func labelsRoutes(need Need) bool { return need&Routes != 0 || !rt.Fast }

func (a *Activity) labels(need Need, route string) rt.Labels {
	l := rt.Labels{Owner: a.id, ShowOwner: need&ids != 0}
	if a.name.Kind == Request && labelsRoutes(need) && !isMethod(route) {
		l.Route = route
	}
	return l
}

// isMethod reports whether a name is a method alone, as OpenTelemetry calls a request until it has
// been routed. Samples without a route get that of their request's end.
func isMethod(name string) bool {
	switch name {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}

// label labels the calling goroutine. A call never does: its own CPU time is slight,
// and the goroutines of a connection that it dials would inherit its id.
func (a *Activity) label(need Need) {
	if a.name.Kind == Client || a.name.Kind == Span && need&ids == 0 {
		return
	}
	a.scope.Push(a.labels(need, a.name.Route))
	a.labelled = true
	if !a.name.Nested {
		a.scope.Claim()
	}
}

// OfGoroutine returns the open activity that the calling goroutine works for, or 0.
func OfGoroutine() uint64 {
	if id := rt.GoroutineOwner(); id != 0 {
		return Resolve(id, rt.Now())
	}
	return 0
}

// Attribute returns the activity that a sample belongs to, or 0, and appends to dst
// the labels that it should show. labels are the goroutine's, as package rt gave
// them, and at is when the sample was taken, by rt.Now.
//
// A worker that was started inside a request has its labels for life. Once the
// request is over, the route is left out. It stays in the portable build, whose labels
// have no hidden owner, and in the host's own profiles.
func Attribute(dst, labels []event.Label, at int64) ([]event.Label, uint64) {
	owner := rt.LabelOwner(labels)
	id := Resolve(owner, at)
	dst = slices.Grow(dst, len(labels))
	for _, l := range labels {
		if l.Key != Label && (l.Key != event.RouteLabel || owner == 0 || id != 0) {
			dst = append(dst, l)
		}
	}
	return dst, id
}

// WithoutEnded returns labels as they are, unless the activity that they come from
// was over at the given time: then without its id and route.
func WithoutEnded(labels []event.Label, at int64) []event.Label {
	if owner := rt.LabelOwner(labels); owner != 0 && Resolve(owner, at) == 0 {
		labels, _ = Attribute(nil, labels, at)
	}
	return labels
}

// Resolve returns the activity that a sample belongs to, given the id in its
// label and when it was taken, by rt.Now. That is id, or its nearest ancestor
// that was still open, or 0.
//
// A label can outlive its activity, since only a goroutine can change its own:
// a span may end elsewhere, and a goroutine inherits its creator's labels.
func Resolve(id uint64, at int64) uint64 {
	for id != 0 {
		next := shardOf(id).resolve(id, at)
		if next == id {
			break
		}
		id = next
	}
	return id
}

func (s *shard) resolve(id uint64, at int64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.has(id) {
		return id
	}
	if s.ends == nil {
		return 0
	}
	e := s.endOf(id)
	switch {
	case e.id == id && at > e.at:
		return e.parent
	case e.id == id, at <= e.before: // it may be the one that had the place before
		return id
	}
	return 0
}
