package gowall

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// An epoch ends once it has lasted this long and seen this many snapshots.
const (
	epochLength    = 10 * time.Second
	epochSnapshots = 4
)

// innermostFrames reaches past the runtime's frames of a wait, to the code that waits.
const innermostFrames = 8

func placeBytes(key int) int64 { return int64(200 + key) }

func siteBytes(s *site) int64 {
	return int64(200 + len(s.stack)*(2*8+int(unsafe.Sizeof(event.Frame{}))))
}

// place is a stack and a set of labels that some goroutines share.
type place struct {
	*site
	labels   []event.Label
	activity uint64 // as labelled, and perhaps over by now

	count int // in the snapshot being taken
	// fewest is the least count in this epoch, and in the one before.
	fewest [2]int
}

// tally is how many goroutines one snapshot found in one place.
type tally struct {
	*place
	busy, idle int
}

// census follows the places of goroutines from one snapshot to the next.
//
// A snapshot does not say which goroutine is which, so idleness is inferred from
// counts: if every recent snapshot found at least n goroutines waiting in a place,
// n of them are taken to have been there all along. Recent means in this epoch and
// the last, so that those who settle down later also come to count as idle.
type census struct {
	sites  map[string]*site  // by stack
	places map[string]*place // by stack and labels
	key    []byte

	// Once the tables take mostBytes, a new stack keeps only its innermost frames, and no labels.
	bytes, mostBytes int64
	cut              bool // one has been

	snapshots  int
	epochStart int64 // by rt.Now
	inEpoch    int   // snapshots
}

func newCensus(now int64) *census {
	return &census{sites: map[string]*site{}, places: map[string]*place{}, epochStart: now, mostBytes: math.MaxInt64}
}

// add counts goroutines into the snapshot being taken. It keeps neither slice.
func (c *census) add(stack []uintptr, labels []event.Label, count int) {
	key := binary.AppendUvarint(c.key[:0], uint64(len(stack)))
	for _, pc := range stack {
		key = binary.LittleEndian.AppendUint64(key, uint64(pc))
	}
	stackEnd := len(key)
	for _, l := range labels {
		key = event.AppendString(event.AppendString(key, l.Key), l.Value)
	}
	c.key = key

	p := c.places[string(key)]
	if p == nil && c.bytes > c.mostBytes && (len(stack) > innermostFrames || len(labels) > 0) {
		c.cut = true
		c.add(stack[:min(len(stack), innermostFrames)], nil, count)
		return
	}
	if p == nil {
		c.bytes += placeBytes(len(key))
		s := c.sites[string(key[:stackEnd])]
		if s == nil {
			s = newSite(stack)
			c.bytes += siteBytes(s)
			c.sites[string(key[:stackEnd])] = s
		}
		p = newPlace(s, labels)
		c.places[string(key)] = p
	}
	p.count += count
}

func newPlace(s *site, labels []event.Label) *place {
	p := &place{site: s}
	for _, l := range labels {
		if l.Key == activity.Label {
			p.activity, _ = strconv.ParseUint(l.Value, 10, 64)
		} else {
			p.labels = append(p.labels, l)
		}
	}
	return p
}

// finish ends a snapshot, and returns what it found of the host's goroutines.
func (c *census) finish(now int64) []tally {
	newEpoch := c.inEpoch >= epochSnapshots && now-c.epochStart >= int64(epochLength)
	if newEpoch {
		c.epochStart, c.inEpoch = now, 0
		for _, s := range c.sites {
			c.bytes -= siteBytes(s)
		}
		clear(c.sites) // only a cache; running goroutines keep bringing new stacks
	}
	contended := c.contended()
	tallies := make([]tally, 0, len(c.places))
	for key, p := range c.places {
		n := p.count
		p.count = 0
		switch {
		case n == 0:
			c.bytes -= placeBytes(len(key))
			delete(c.places, key) // it starts again from a fewest of 0
			continue
		case c.snapshots == 0:
			p.fewest = [2]int{n, n}
		case newEpoch:
			p.fewest = [2]int{n, p.fewest[0]}
		default:
			p.fewest[0] = min(p.fewest[0], n)
		}
		if !p.housekeeping {
			idle := p.idleOf(n, contended)
			tallies = append(tallies, tally{p, n - idle, idle})
		}
	}
	c.snapshots++
	c.inEpoch++
	return tallies
}

// contended returns the functions in which some goroutine waits for a lock.
func (c *census) contended() map[string]bool {
	funcs := map[string]bool{}
	for _, p := range c.places {
		if p.count > 0 && p.state == frames.Mutex && !p.housekeeping {
			funcs[p.caller()] = true
		}
	}
	return funcs
}

func (p *place) servesRequest() bool {
	return p.activity != 0 || slices.ContainsFunc(p.labels, func(l event.Label) bool { return l.Key == event.RouteLabel })
}

// idleOf returns how many of the n goroutines here are idle.
func (p *place) idleOf(n int, contended map[string]bool) int {
	switch {
	case p.idleness == frames.AlwaysIdle:
		return n
	case p.idleness == frames.NeverIdle:
		return 0
	case len(contended) > 0 && slices.ContainsFunc(p.frames, func(f event.Frame) bool { return contended[f.Func] }):
		// Whoever waits inside a function where others queue for a lock may hold it.
		// That is always somebody, though never the same one for long.
		return 0
	case p.idleness == frames.Looping && !p.servesRequest():
		return n
	}
	return min(p.fewest[0], p.fewest[1])
}
