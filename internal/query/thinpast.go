package query

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	leastPastStep = 250 * time.Millisecond
	// stepsPerAge is the most steps that fit in a step's age. Each doubling of the past adds half as many.
	stepsPerAge = 32
	// wholeCounters is how far back all counters are kept, if they come once a second.
	wholeCounters = 5 * time.Minute
	mostRoutes    = 300
)

// ThinPast returns src, with only what charts need of the records up to a Seq, so that a reader
// who comes late catches up at a cost that hardly grows with the recording. That is an outline,
// as [Thin] makes it, of counters, resident memory, requests and collections, in steps that grow with their
// distance from now. It keeps the first request of each route, and the first event of each other type.
func ThinPast(src event.Reader, upTo uint64, now time.Time) event.Reader {
	counters, routes := 0, map[string]bool{}
	return &thinner{
		Reader: &charted{Reader: src, upTo: upTo, seen: map[*event.Schema]bool{}},
		first:  1, // in a long step, more would only be drawn on top of it
		upTo:   upTo, types: map[*event.Schema]*keptRecords{},
		step: func(at int64) int64 {
			step := int64(leastPastStep)
			for step < (now.UnixNano()-at)/stepsPerAge {
				step *= 2
			}
			return step
		},
		keepsAll: func(r *event.Record) bool {
			if r.Schema.Role == event.RoleRequest {
				route := r.Work().Route
				isNew := !routes[route] && len(routes) < mostRoutes
				if isNew {
					routes[route] = true
				}
				return isNew
			}
			if r.Schema.Role != event.RoleCounters || now.UnixNano()-r.Time > int64(wholeCounters) {
				return false
			}
			counters++
			return counters <= int(wholeCounters/time.Second)
		},
	}
}

type charted struct {
	event.Reader
	upTo uint64
	seen map[*event.Schema]bool
}

func (c *charted) Next() (*event.Record, error) {
	const mostTypes = 1000 // a damaged file may declare any number
	for {
		r, err := c.Reader.Next()
		if err != nil || r.Seq > c.upTo || isCharted(r.Schema) {
			return r, err
		}
		if !c.seen[r.Schema] && len(c.seen) < mostTypes {
			c.seen[r.Schema] = true
			return r, nil
		}
	}
}

func isCharted(s *event.Schema) bool {
	return !s.IsEvent() || s.Role == event.RoleCounters || s.Role == event.RoleRequest ||
		s.Provider == "go.runtime" && s.Name == "GC" || s.Provider == "go.memory" && s.Name == "Resident"
}
