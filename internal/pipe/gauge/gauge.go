// Package gauge keeps the host's gauges, and reads them for go.runtime.
//
// A gauge is the host's code, which may panic, hang or be slow. So each call runs
// on a goroutine of its own, is waited for only briefly, and is the gauge's last
// until it returns: one that hangs costs a single goroutine.
package gauge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// patience is how long after a call began readers stop waiting for it.
const patience = 100 * time.Millisecond

// Reading is a gauge's value, or NaN and the reason why it has none.
type Reading struct {
	Provider string  `diag:"provider"`
	Name     string  `diag:"name"`
	Unit     string  `diag:"unit"`
	Value    float64 `diag:"value"`
	Error    string  `diag:"error"`
}

type gauge struct {
	blank Reading
	read  func() float64
	call  *call // the latest; guarded by registry
}

type call struct {
	began time.Time
	// late is what the call before gave after its readers had left. It stands in
	// if this one is late too, so a slow gauge lags by an interval but is not lost.
	late *Reading

	done   chan struct{} // closed once the fields below are set
	result Reading
	slow   bool
}

var registry struct {
	sync.Mutex
	gauges []*gauge // newest first
}

// Add registers a gauge until remove is called.
func Add(provider, name, unit string, read func() float64) (remove func()) {
	g := &gauge{blank: Reading{provider, name, unit, math.NaN(), ""}, read: read}
	registry.Lock()
	defer registry.Unlock()
	registry.gauges = slices.Insert(registry.gauges, 0, g)
	return func() {
		registry.Lock()
		defer registry.Unlock()
		registry.gauges = slices.DeleteFunc(registry.gauges, func(o *gauge) bool { return o == g })
	}
}

// Read returns every gauge's reading, by provider and name.
func Read() []Reading {
	registry.Lock()
	gauges := slices.Clone(registry.gauges)
	slices.SortStableFunc(gauges, compare)
	gauges = slices.CompactFunc(gauges, func(a, b *gauge) bool { return compare(a, b) == 0 })
	calls := make([]*call, len(gauges))
	for i, g := range gauges {
		calls[i] = g.ask()
	}
	registry.Unlock()

	readings := make([]Reading, len(gauges))
	for i, c := range calls {
		readings[i] = c.wait(gauges[i].blank)
	}
	return readings
}

func compare(a, b *gauge) int {
	return cmp.Or(cmp.Compare(a.blank.Provider, b.blank.Provider), cmp.Compare(a.blank.Name, b.blank.Name))
}

// ask returns the call under way, starting one if there is none.
func (g *gauge) ask() *call {
	if g.call != nil && !g.call.finished() {
		return g.call
	}
	c := &call{began: time.Now(), done: make(chan struct{}), result: g.blank}
	if g.call != nil && g.call.slow {
		c.late = new(g.call.result)
	}
	g.call = c
	go func() {
		defer close(c.done)
		c.result.Error = "the gauge called runtime.Goexit"
		if err := fault.Contain("the gauge "+g.blank.Name, func() { c.result.Value = g.read() }); err != nil {
			c.result.Error = err.Error()
		} else {
			c.result.Error = ""
		}
		c.slow = time.Since(c.began) >= patience
	}()
	return c
}

func (c *call) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *call) wait(blank Reading) Reading {
	waited := time.Since(c.began)
	if waited < patience && !c.finished() {
		timer := time.NewTimer(patience - waited)
		defer timer.Stop()
		select {
		case <-c.done:
		case <-timer.C:
		}
	}
	switch {
	case c.finished():
		return c.result
	case c.late != nil && time.Since(c.began) < time.Second:
		return *c.late
	}
	blank.Error = fmt.Sprintf("the gauge has not returned after %v", time.Since(c.began).Round(time.Millisecond))
	return blank
}
