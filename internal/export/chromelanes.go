package export

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Slices on one track must nest or be apart, and a recording does not say which
// thread ran what. So activities and samples are dealt onto lanes, each to one
// that is free at its time.

// maxHeld bounds the bytes of activities that wait for their parent.
const maxHeld = 8 << 20

// activityLanes draws each request with what happened within it beneath. A child
// ends before its parent does, so it is held until then.
type activityLanes struct {
	laneEnds  []int64
	held      map[uint64][]*span // by parent
	heldBytes memory.Meter
}

type span struct {
	id         uint64
	name       string
	args       []byte
	start, end int64
	children   []*span
	size       int // with its children
}

func (c *chromeWriter) activity(r *event.Record) {
	start := cmp.Or(r.Start, r.Time-int64(r.Duration))
	s := &span{
		id: r.Activity, name: activityName(r), args: c.appendArgs(make([]byte, 0, 512), r),
		start: start, end: start + max(0, int64(r.Duration)), children: c.held[r.Activity],
	}
	delete(c.held, r.Activity)
	s.size = memory.EntrySize + len(s.name) + cap(s.args)
	for _, child := range s.children {
		s.size += child.size
		c.heldBytes.GiveBack(child.size)
	}
	if r.Parent == 0 {
		c.place(s)
		return
	}
	if c.held == nil {
		c.held = map[uint64][]*span{}
	}
	c.held[r.Parent] = append(c.held[r.Parent], s)
	if c.heldBytes.Used += s.size; !c.heldBytes.Within(maxHeld) {
		c.flushActivities()
	}
}

// flushActivities draws the held activities without their parents.
func (c *chromeWriter) flushActivities() {
	spans := slices.Concat(slices.Collect(maps.Values(c.held))...)
	slices.SortFunc(spans, byStart)
	c.held, c.heldBytes.Used = nil, 0
	for _, s := range spans {
		c.place(s)
	}
}

func byStart(a, b *span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.id, b.id)) }

func (c *chromeWriter) place(s *span) {
	lane := slices.IndexFunc(c.laneEnds, func(end int64) bool { return end <= s.start })
	if lane < 0 && len(c.laneEnds) < maxTracks {
		lane = c.addTrack(groupActivities, "lane") - 1
		c.laneEnds = append(c.laneEnds, 0)
	}
	if lane >= 0 {
		c.laneEnds[lane] = s.end
		c.draw(s, lane+1)
		return
	}
	// With every lane taken, the viewer finds room for it as an asynchronous slice.
	id := strconv.FormatUint(s.id, 10)
	c.begin("b", groupActivities, 1, s.name, s.start).text(`,"cat":"activity","id":`).string(id).text(string(s.args)).text("}")
	c.begin("e", groupActivities, 1, s.name, s.end).text(`,"cat":"activity","id":`).string(id).text("}")
	for _, child := range s.children {
		c.place(child)
	}
}

func (c *chromeWriter) draw(s *span, track int) {
	c.slice(groupActivities, track, s.name, s.start, s.end)
	c.buf = append(append(c.buf, s.args...), '}')
	slices.SortFunc(s.children, byStart)
	free := s.start
	for _, child := range s.children {
		if child.start < free || child.end > s.end {
			c.place(child) // it ran beside a sibling, or outlived its parent
			continue
		}
		c.draw(child, track)
		free = child.end
	}
}

// sampleLanes draws samples as flame charts. A sample continues the lane whose
// stack is most like its own, so a function that runs for long is one slice.
type sampleLanes struct {
	charts     [len(groupNames)][]chart
	crowdedOut int64
	hiddenIdle bool
}

type chart struct {
	open []openCall // root first
	end  int64
}

type openCall struct {
	name  string
	start int64
}

// shared counts the callers that frames has in common with the chart.
func (ch *chart) shared(frames []event.Frame) (n int) {
	for n < min(len(ch.open), len(frames)) && ch.open[n].name == frames[len(frames)-1-n].Func {
		n++
	}
	return n
}

func (c *chromeWriter) sample(r *event.Record) {
	group, length := groupCPU, max(1, r.Weight())
	if r.Schema.Measure == event.MeasureWall {
		if !c.showIdle && profile.IsIdle(r) {
			c.hiddenIdle = true
			return
		}
		goroutines := r.IntField("goroutines", event.KindUint32)
		group, length = groupWall, max(1, length/max(1, goroutines))
	}
	frames := []event.Frame{{Func: "[no stack]"}}
	if r.Stack != nil && len(r.Stack.Frames) > 0 {
		frames = r.Stack.Frames
	}
	// Ticks are jittered, so a sample may overlap its lane or leave a gap by this much.
	start, end, slack := r.When()-length, r.When(), length*3/4
	lane, keep := -1, 0
	for i := range c.charts[group] {
		ch, n := &c.charts[group][i], 0
		if ch.end > start+slack {
			continue
		}
		if ch.end >= start-slack {
			n = ch.shared(frames)
		}
		if lane < 0 || n > keep {
			lane, keep = i, n
		}
	}
	if lane < 0 {
		if len(c.charts[group]) == maxTracks {
			c.crowdedOut++
			return
		}
		lane = c.addTrack(group, "lane") - 1
		c.charts[group] = append(c.charts[group], chart{})
	}
	ch := &c.charts[group][lane]
	c.closeCalls(group, lane, keep)
	if keep > 0 || start < ch.end {
		start = ch.end
	}
	for i := len(frames) - 1 - keep; i >= 0; i-- {
		ch.open = append(ch.open, openCall{frames[i].Func, start})
	}
	ch.end = end
}

// closeCalls draws a chart's open calls, but for the first keep.
func (c *chromeWriter) closeCalls(group, lane, keep int) {
	ch := &c.charts[group][lane]
	for _, call := range ch.open[keep:] {
		c.slice(group, lane+1, call.name, call.start, ch.end).text("}")
	}
	ch.open = ch.open[:keep]
}

func (c *chromeWriter) flushSamples() {
	for group, charts := range c.charts {
		for lane := range charts {
			c.closeCalls(group, lane, 0)
		}
	}
}
