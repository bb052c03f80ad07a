// Package goheap is the go.heap provider: where memory is allocated, and how much of it
// stays, by call stack and over time.
//
// The runtime samples about one allocation in each runtime.MemProfileRate bytes, all the
// time, and counts them by stack. This provider reads those counts at an interval, and
// writes what changed. It never changes the rate or starts a collection. A site is one
// stack; the runtime keeps a bucket for each size of object at a site.
package goheap

import (
	"fmt"
	"runtime"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Name is the provider's.
const Name = "go.heap"

const (
	defaultInterval = time.Second
	minInterval     = 100 * time.Millisecond

	// fullReportEvery is how often Live is written for the sites that have not changed,
	// so that a part of a recording has them too.
	fullReportEvery = 10 * time.Second
)

// The topics of a session's notes.
const (
	engineTopic = Name + " " + event.AspectEngine
	memoryTopic = Name + " memory"
)

// alloc is what a site allocated since the last report.
type alloc struct {
	Weight  int64 `diag:"weight"` // bytes
	Objects int64 `diag:"objects"`
}

// live is what a site has. It replaces the last with the same Site.
type live struct {
	Weight  int64 `diag:"weight"` // bytes that the last complete collection left
	Objects int64 `diag:"objects"`
	// Recent is the bytes allocated since then and not known to be freed. It includes
	// garbage, but shows a leak that is faster than the collector.
	Recent int64  `diag:"recent"`
	Freed  int64  `diag:"freed"` // bytes ever freed, as of that collection
	Site   uint64 `diag:"site"`
}

func (l *live) holdsAny() bool { return l.Weight > 0 || l.Recent > 0 }

// provider holds the events. They are declared in a function because Start refers to
// them and they to the provider, which variables cannot do.
type provider struct {
	alloc *eventpipe.Event[alloc]
	live  *eventpipe.Event[live]
}

var _ = declare()

func declare() *provider {
	p := new(provider)
	builtin := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "Where memory is allocated, and how much of it is live, by stack",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between reports, from 100ms to 1h."},
			{Name: "surge", Summary: "Also report as soon as the runtime's memory has grown by this size, and by a twentieth."},
		},
		Start: p.start,
	})
	p.alloc = eventpipe.NewBuiltinEvent[alloc](builtin, "Alloc", eventpipe.Options{}, pipe.Meaning{Role: event.RoleSample, Measure: event.MeasureAlloc})
	p.live = eventpipe.NewBuiltinEvent[live](builtin, "Live", eventpipe.Options{}, pipe.Meaning{Role: event.RoleSample, Measure: event.MeasureLive})
	return p
}

func (p *provider) start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval(Name, l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	surge, err := surgeOf(l)
	if err != nil {
		return nil, err
	}
	if (p.alloc.Listeners(pipe.Key{})|p.live.Listeners(pipe.Key{}))&l.Bit == 0 {
		return func() {}, nil // the session's level takes neither event
	}
	s := &session{provider: p, listener: l, sites: newSites(l.Memory()), surge: surge}
	s.report(true)

	return l.Go(Name, "Allocation samples have stopped", func(quit <-chan struct{}) {
		defer s.sites.memory.Close()
		s.run(interval, quit)
	}), nil
}

// session reports to one listener. Once started, only its goroutine touches it.
type session struct {
	*provider
	listener *pipe.Listener
	sites    *sites
	surge    *surge
	method   string // the note on how samples are taken
}

func (s *session) run(interval time.Duration, quit <-chan struct{}) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	checks, stopChecks := s.surge.checks()
	defer stopChecks()
	for reports := int64(0); ; {
		select {
		case <-ticker.C:
			reports++
			s.report(reports%max(1, int64(fullReportEvery/interval)) == 0)
		case <-checks:
			if s.surge.hasCome() {
				s.report(false)
			}
		case <-quit:
			s.report(true)
			return
		}
	}
}

// report writes what changed since the last report, and with full every live site.
func (s *session) report(full bool) {
	rate := runtime.MemProfileRate
	if !s.sites.update(rate) {
		s.listener.Note(memoryTopic, "There were too many allocation sites for the memory allowed, so "+Name+" is late or lacks the newest. Raise the memory limit.")
	}
	if method := describeMethod(rate, s.sites.reader.Current()); method != s.method {
		s.method = method
		s.listener.Note(engineTopic, method)
	}
	x := pipe.Extra{Slots: s.listener.Bit}
	for i := range s.sites.list {
		site := &s.sites.list[i]
		liveIsDue := (site.live.holdsAny() || site.reported.holdsAny()) && (full || site.live != site.reported)
		if site.alloc.Weight == 0 && !liveIsDue {
			continue
		}
		x.Stack = s.sites.stack(site)
		if site.alloc.Weight > 0 {
			s.alloc.Emit(pipe.Key{}, site.alloc, &x)
		}
		if liveIsDue {
			s.live.Emit(pipe.Key{}, site.live, &x)
		}
		site.alloc, site.reported = alloc{}, site.live
	}
}

func describeMethod(rate int, current bool) string {
	if rate <= 0 {
		return "The program has switched allocation sampling off: runtime.MemProfileRate is 0."
	}
	text := fmt.Sprintf("Memory is estimated from the runtime's samples, one in about %s allocated; they have no routes or labels. "+
		"Live memory is as the last complete collection left it.", parse.FormatSize(int64(rate)))
	if !current {
		text += " In this build an allocation shows only two collections later, and a stack keeps 32 frames."
	}
	return text
}
