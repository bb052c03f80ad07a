// Package gogoroutines is the provider go.goroutines: how many goroutines are at each
// stack, from time to time. A series of such counts shows which of them leak.
package gogoroutines

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Name is the provider's name.
const Name = "go.goroutines"

const (
	defaultInterval = time.Second
	minInterval     = 50 * time.Millisecond

	// maxStacks bounds one count. The rarest stacks are left out.
	maxStacks = 2000
	// siteBytes is what a site takes besides its stack, which it holds twice.
	siteBytes = 200

	// Counts leave no more garbage than this in a second, unless a short session would
	// then have fewer than leastGaps between them, which is too few to show a trend.
	garbagePerSecond = 8 << 20
	leastGaps        = 4

	// After a count, the provider rests for this many times what the count took.
	restFactor          = 5
	longLivedRestFactor = 100
)

// stackCount is the Count event. All the events of one count have the same start.
type stackCount struct {
	Goroutines int64 `diag:"goroutines"`
	// Site numbers the stack and its route, for as long as some goroutine stays there.
	Site uint64 `diag:"site"`
	// Sites is how many events this count has, so that a reader can tell a part from the whole.
	Sites int64 `diag:"sites"`
}

var countEvent *eventpipe.Event[stackCount]

func init() {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "How many goroutines are at each stack, for finding those that leak.",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between counts, from 50ms to 1h. It is longer where counting is costly."},
		},
		Start: start,
	})
	countEvent = eventpipe.NewBuiltinEvent[stackCount](provider, "Count", eventpipe.Options{},
		pipe.Meaning{Role: event.RoleSample, Measure: event.MeasureGoroutines})
}

func start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval(Name, l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	release := activity.Watch(activity.Routes)
	return l.Go(Name, "Goroutines are no longer counted", func(quit <-chan struct{}) {
		c := &counter{listener: l, profile: rt.GoroutineProfile{Garbage: l.Garbage()}, memory: memory.Meter{Account: memory.NewAccount(l.Memory(), 0)}}
		defer release()
		defer c.memory.Account.Close()
		c.run(interval, quit)
	}), nil
}

// counter counts for one session, on a goroutine of its own.
type counter struct {
	listener *pipe.Listener
	profile  rt.GoroutineProfile
	memory   memory.Meter     // of sites
	sites    map[string]*site // by stack and route
	lastSite uint64
	key      []byte
}

type site struct {
	id         uint64
	stack      []uintptr
	labels     []event.Label
	goroutines int64
	written    bool // a reader has a count for it, which a 0 must replace
}

func (c *counter) run(interval time.Duration, quit <-chan struct{}) {
	factor := time.Duration(restFactor)
	if c.listener.LongLived {
		factor = longLivedRestFactor
	}
	for {
		began := time.Now()
		garbage, took := c.count()
		spread := time.Duration(garbage) * time.Second / garbagePerSecond
		if d := c.listener.Duration; d > 0 {
			spread = min(spread, d/leastGaps)
		}
		select {
		case <-time.After(max(max(interval, spread)-time.Since(began), factor*took)):
		case <-quit:
			if time.Since(began) > max(interval/2, spread/2, 2*took) {
				c.count()
			}
			return
		}
	}
}

// count returns the garbage that it left, and how long it took once it had room.
func (c *counter) count() (garbage int64, took time.Duration) {
	err := c.profile.Expect()
	at := rt.Now()
	for _, s := range c.sites {
		s.goroutines = 0
	}
	if err == nil {
		err = c.profile.Take(c.add)
	}
	if err != nil {
		c.listener.Note(Name+" gap", fmt.Sprintf("%s missed a count: %v.", Name, err))
		return 0, 0
	}
	if c.memory.Refused {
		c.listener.Note(Name+" memory", "Goroutines were at too many different stacks for all to be counted: "+c.listener.Limit.Shortage()+".")
	}
	c.write(at)
	return c.profile.Left, time.Duration(rt.Now() - at)
}

func (c *counter) add(stack []uintptr, labels []event.Label, count int) {
	key := c.key[:0]
	if i := slices.IndexFunc(labels, func(l event.Label) bool { return l.Key == event.RouteLabel }); i >= 0 {
		labels, key = labels[i:i+1], event.AppendString(key, labels[i].Value)
	} else {
		labels, key = nil, append(key, 0)
	}
	for _, pc := range stack {
		key = binary.LittleEndian.AppendUint64(key, uint64(pc))
	}
	c.key = key
	s := c.sites[string(key)]
	if s == nil {
		if !c.memory.Take(siteBytes+2*len(key), math.MaxInt) {
			return
		}
		if c.lastSite++; c.sites == nil {
			c.sites = map[string]*site{}
		}
		s = &site{id: c.lastSite, stack: slices.Clone(stack), labels: slices.Clone(labels)}
		c.sites[string(key)] = s
	}
	s.goroutines += int64(count)
}

// write reports every site, and then forgets those that are empty.
func (c *counter) write(at int64) {
	sites := slices.SortedFunc(maps.Values(c.sites), func(a, b *site) int {
		return cmp.Or(cmp.Compare(b.goroutines, a.goroutines), cmp.Compare(a.id, b.id))
	})
	if len(sites) > maxStacks && sites[maxStacks].goroutines > 0 {
		c.listener.Note(Name+" stacks", fmt.Sprintf("Goroutines were at more than %d different stacks, so the rarest are not counted.", maxStacks))
		for _, s := range sites[maxStacks:] {
			s.goroutines = 0
		}
	}
	sites = slices.DeleteFunc(sites, func(s *site) bool { return s.goroutines == 0 && !s.written })
	for _, s := range sites {
		s.written = true
		countEvent.Emit(pipe.Key{}, stackCount{s.goroutines, s.id, int64(len(sites))},
			&pipe.Extra{Slots: c.listener.Bit, Start: at, Stack: s.stack, Labels: s.labels})
	}
	for key, s := range c.sites {
		if s.goroutines == 0 {
			c.memory.GiveBack(siteBytes + 2*len(key))
			delete(c.sites, key)
		}
	}
}
