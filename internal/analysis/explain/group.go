package explain

import (
	"cmp"
	"slices"
	"time"
)

// A cause is minor if its slowest victim was under both of these.
const (
	minorDuration = 25 * time.Millisecond
	minorFraction = 10 // of the slowest request of all
)

// causeKey is the same for the victims of one cause.
type causeKey struct {
	kind               Kind
	at, culprit, doing string // functions
	call               string
	guess              bool
}

func keyOf(c *Cause) causeKey {
	key := causeKey{kind: c.Kind, call: c.call, guess: c.Guess}
	switch {
	case c.Culprit != nil && hasPlace(c.Culprit.Kind):
		key.culprit, key.doing = c.Culprit.Func, c.Culprit.Doing.Func
	case c.Culprit != nil:
		key.culprit = c.Culprit.Func
	case c.At != nil && c.Kind != Runnable && c.Kind != GC:
		key.at = c.At.Func
	}
	return key
}

// group puts the victims of one cause together, given explanations slowest first.
// The worst cause is the one that added the most to what a request usually takes.
func group(all []*Explanation, median time.Duration, medianOf map[string]time.Duration) []*Group {
	unusual := func(r *Request) bool { return r.Duration > 2*medianOf[r.Route] }
	groups, byCause := []*Group{}, map[causeKey]*Group{}
	excess := map[*Group]time.Duration{}
	for _, e := range all {
		c := &e.Cause
		g := byCause[keyOf(c)]
		if g == nil {
			g = &Group{Cause: *c, Slowest: e, Minor: e.Request.Duration < min(minorDuration, all[0].Request.Duration/minorFraction)}
			byCause[keyOf(c)], groups = g, append(groups, g)
		}
		// An ordinary call to a service is no victim of that service's bad moments.
		ordinary := e.Request.Duration < minorDuration || !unusual(e.Request)
		if c.Kind != Lock && unusual(g.Slowest.Request) && ordinary && e.Request.Duration < g.Slowest.Request.Duration/minorFraction {
			continue
		}
		g.Count++
		g.Total += c.Duration
		g.Requests = append(g.Requests, e.Request)
		if !g.Minor {
			excess[g] += max(e.Request.Duration-median, 1)
		}
		if c.Culprit != nil && c.Culprit.Request != nil && !slices.ContainsFunc(g.Culprits, func(r *Request) bool { return r.ID == c.Culprit.Request.ID }) {
			g.Culprits = append(g.Culprits, c.Culprit.Request)
		}
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(excess[b], excess[a]) })
	return groups
}
