package goroutines

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Counts gathers the counts of goroutines by stack that a recording holds.
type Counts struct {
	tallies
	times  []int64           // of the whole counts
	bySite map[uint64]*tally // as of the last count

	// The count being read. It is used only once all its records have come.
	at      int64
	pending []sighting
}

type sighting struct {
	site       uint64
	group      *tally
	route      string
	goroutines int64
}

// NewCounts returns empty counts for a process, whose tables are charged to account.
func NewCounts(process event.Process, account *memory.Account) *Counts {
	return &Counts{tallies: tallies{program: frames.For(process), byKey: map[string]*tally{}, meter: memory.Meter{Account: account}}}
}

// Add takes any record, and keeps it if it is part of a count.
func (c *Counts) Add(r *event.Record) {
	if !r.Schema.IsSample() || r.Schema.Measure != event.MeasureGoroutines {
		return
	}
	if r.When() != c.at {
		c.at, c.pending = r.When(), c.pending[:0]
	}
	sites := int(r.IntField("sites", event.KindInt64))
	if len(c.pending) >= sites {
		return
	}
	s := sighting{site: uint64(r.IntField("site", event.KindUint64)), route: r.Label(event.RouteLabel), goroutines: max(r.Weight(), 0)}
	var known bool
	if s.group, known = c.bySite[s.site]; !known && r.Stack != nil {
		s.group = c.of(r.Stack.Frames, frames.StateOf(r.Stack.Frames))
	}
	if c.pending = append(c.pending, s); len(c.pending) == sites {
		c.commit()
	}
}

func (c *Counts) commit() {
	if n := len(c.times); n > 0 && c.times[n-1] >= c.at {
		return
	}
	c.times = append(c.times, c.at)
	c.bySite = make(map[uint64]*tally, len(c.pending))
	for _, s := range c.pending {
		if c.bySite[s.site] = s.group; s.group != nil {
			clear(s.group.routes)
		}
	}
	for _, s := range c.pending {
		if s.group == nil || s.goroutines == 0 {
			continue
		}
		if c.count(s.group, c.at, s.goroutines); s.route != "" {
			if s.group.routes == nil {
				s.group.routes = map[string]int64{}
			}
			s.group.routes[s.route] += s.goroutines
		}
	}
}
