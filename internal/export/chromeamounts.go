package export

import (
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
)

// amountGraphs draws the samples whose weight is not time, such as bytes. They have no
// length to draw, so each is an instant with its stack, and their sum is a graph.
type amountGraphs struct {
	graphs map[event.Measure]*amountGraph
	levels profile.Levels
}

type amountGraph struct {
	track int
	total int64
}

func (c *chromeWriter) amount(r *event.Record) {
	m := r.Schema.Measure
	name := m.Name + " " + m.Unit
	g := c.graphs[m]
	if g == nil {
		if len(c.graphs) == maxTracks {
			c.crowdedOut++
			return
		}
		if c.graphs == nil {
			c.graphs = map[event.Measure]*amountGraph{}
		}
		g = &amountGraph{track: c.addTrack(groupAmounts, name)}
		c.graphs[m] = g
	}
	_, change := c.levels.Change(r)
	g.total += change
	c.begin("C", groupAmounts, g.track, name, r.When()).text(`,"args":{"value":`).int(g.total).text("}}")
	what := profile.Amount(r.Weight(), m.Unit)
	if r.Stack != nil && len(r.Stack.Frames) > 0 {
		what += " in " + r.Stack.Frames[0].Func
	}
	c.begin("i", groupAmounts, g.track, what, r.When()).text(`,"s":"t"`)
	c.buf = append(c.appendArgs(c.buf, r), '}')
}
