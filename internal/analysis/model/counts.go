package model

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// partialCount is a count of goroutines that is being read. It is used only once all its records have come.
type partialCount struct {
	at        int64
	sightings []sighting
	bySite    map[uint64]*Group // as of the last whole count
}

type sighting struct {
	site       uint64
	group      *Group
	route      string
	goroutines int64
}

// addCount takes a record of a count of goroutines by stack.
func (c *Census) addCount(r *event.Record) {
	p := &c.partial
	if r.When() != p.at {
		p.at, p.sightings = r.When(), p.sightings[:0]
	}
	sites := int(r.IntField("sites", event.KindInt64))
	if len(p.sightings) >= sites {
		return
	}
	s := sighting{site: uint64(r.IntField("site", event.KindUint64)), route: r.Label(event.RouteLabel), goroutines: max(r.Weight(), 0)}
	var known bool
	if s.group, known = p.bySite[s.site]; !known && r.Stack != nil {
		s.group = c.groupOf(r.Stack.Frames, frames.StateOf(r.Stack.Frames))
		c.noteYielder(r.Stack.Frames)
	}
	if push(c.room, &p.sightings, s) && len(p.sightings) == sites {
		c.commitCount()
	}
}

func (c *Census) commitCount() {
	p := &c.partial
	if n := len(c.times); n > 0 && c.times[n-1] >= p.at || !push(c.room, &c.times, p.at) {
		return
	}
	p.bySite = make(map[uint64]*Group, len(p.sightings))
	for _, s := range p.sightings {
		if p.bySite[s.site] = s.group; s.group != nil {
			clear(s.group.routes)
		}
	}
	for _, s := range p.sightings {
		if s.group == nil || s.goroutines == 0 {
			continue
		}
		c.count(s.group, p.at, s.goroutines)
		if s.route != "" {
			if s.group.routes == nil {
				s.group.routes = map[string]int64{}
			}
			s.group.routes[s.route] += s.goroutines
		}
	}
}

// LeavesDoubt reports whether the counts show any group that the execution trace could
// prove to be stuck or leaking.
func (c *Census) LeavesDoubt() bool {
	for _, g := range c.byKey {
		if len(c.times) > 0 && g.mayBeFaulty(g.sizesAt(c.times)) {
			return true
		}
	}
	return false
}
