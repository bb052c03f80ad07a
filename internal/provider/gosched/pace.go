package gosched

import (
	"errors"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// Each round costs the runtime a look at every goroutine, so rounds are this far
	// apart unless the recorder fills sooner.
	roundPeriod = 2 * time.Second
	// A trace that fills the recorder faster than this, twice running, has outrun its budget.
	shortestFill = 100 * time.Millisecond
	// The recorder then rests. Each rest in a row is twice as long as the last.
	firstRest, longestRest = time.Second, 16 * time.Second
	// The keeper looks at least this often, also during a rest.
	longestWatchPeriod = 250 * time.Millisecond

	// generationsToStop is how many it takes to empty the recorder and stop it. There is always room for those.
	generationsToStop = 2

	// fastestTrace is about what goroutines that do nothing but switch write, in bytes a second.
	fastestTrace = 160 << 20
)

// Why some of the trace is missing.
var (
	errOutrun = errors.New("goroutines switched faster than the server's memory limit can trace, so the tracer was rested; " +
		"raise DIAG_MEMORY_LIMIT to trace more")
	errLate   = errors.New("the process was paused, or too short of CPU to collect the trace in time")
	errNoRoom = fault.Unavailable.Errorf("the server's memory limit had no room for the execution trace")
)

// pace decides when the recorder must be emptied, and when it must rest.
//
// The runtime bounds only the generations that have ended. The one that it is writing
// grows for a second, at any rate. So we watch it grow, and end it in time.
type pace struct {
	limit int64 // the payer's room
	ring  int64 // what the recorder keeps of generations that have ended

	large      rt.LargeAllocations
	since      int64 // when the recorder was last emptied
	largeSince int64 // the count then
	hostLarge  int64 // how many in the round before were not the recorder's
	fast       int   // rounds in a row that came too soon
	rest       time.Duration
	switches   switchMeter

	began   int64 // when the recorder started
	garbage memory.Garbage
}

// setRoom takes what the subscribers offer, of whom the first pays.
func (p *pace) setRoom(rooms []Room) {
	p.limit, p.garbage.Limit = min(rooms[0].Limit.Room(), 1<<40), rooms[0].Limit
	p.garbage.Background = !slices.ContainsFunc(rooms, func(r Room) bool { return !r.LongLived })
}

// start sizes a new recorder.
func (p *pace) start(now int64) {
	p.ring = min(max(p.limit/8, 4*rt.TraceBatchBytes), 16<<20)
	p.began, p.since, p.largeSince, p.fast = now, now, p.large.Count(), 0
}

// watchPeriod is how often to look, so as to see the fastest trace in time. It is also
// how soon a stray trace.Stop is noticed.
func (p *pace) watchPeriod() time.Duration {
	return min(max(time.Duration(p.ring/2)*time.Second/fastestTrace, 10*time.Millisecond), longestWatchPeriod)
}

// due reports whether it is time for a round. A host that makes large allocations of
// its own causes false alarms, each of which doubles the count that the next needs. While
// switches gain on their allowance, a filling recorder waits to see whether it must stop instead.
func (p *pace) due(now int64) bool {
	rt.CountTraceGarbage(&p.garbage, p.began)
	if p.expectGarbage(generationsToStop) != nil {
		return true
	}
	batches := p.large.Count() - p.largeSince - 2*p.hostLarge
	return p.switchesTooFast(now) || time.Duration(now-p.since) >= roundPeriod ||
		batches*rt.TraceBatchBytes >= p.ring/2 && !p.switches.rising
}

// emptied takes the size of what a round found, and reports whether the trace has outrun its budget.
func (p *pace) emptied(now, size, largeBefore int64) (outrun bool) {
	elapsed := time.Duration(now - p.since)
	p.hostLarge = max(largeBefore-p.largeSince-size/rt.TraceBatchBytes-1, 0)
	p.since, p.largeSince = now, p.large.Count()
	if size >= p.ring/2 && float64(size)/float64(p.ring/2) > float64(elapsed)/float64(shortestFill) {
		p.fast++
	} else if elapsed >= shortestFill {
		p.fast, p.rest = 0, 0
	}
	return p.fast >= 2 || !p.fits(size) || p.switchesTooFast(now)
}

// fits reports whether a session could keep so much of the trace.
func (p *pace) fits(size int64) bool { return size <= p.limit/3 }

func (p *pace) nextRest() time.Duration {
	p.rest = min(max(2*p.rest, firstRest), longestRest)
	return p.rest
}

// IsCrowded reports whether the process has so many goroutines, about 35,000, that tracing it
// is costly whatever they do: the runtime lists them all each second, and leaves garbage.
func IsCrowded() bool { return rt.TraceGenerationGarbage() > 8<<20 }

var errCrowded = fault.Unavailable.Errorf("the process has too many goroutines to be traced all the time; " +
	"GET /explain, or a session of up to ten minutes, traces it for a while")

// expectGarbage sets aside room for ending some more generations. It refuses to trace a
// crowded process for sessions that have no end.
func (p *pace) expectGarbage(generations int64) error {
	if p.garbage.Background && IsCrowded() {
		return errCrowded
	}
	return rt.ExpectTrace(&p.garbage, generations)
}

// charge is the recorder's memory, as paid by one subscriber.
type charge struct {
	account *memory.Account
	bytes   int64
}

// set makes the charge so many bytes in an account, and reports whether they fit.
func (c *charge) set(account *memory.Account, bytes int64, shed func() bool) bool {
	if account != c.account {
		c.account.Release(c.bytes)
		c.account, c.bytes = account, 0
	}
	if bytes < c.bytes {
		account.Release(c.bytes - bytes)
	}
	for bytes > c.bytes && !account.Reserve(bytes-c.bytes) {
		if !shed() {
			return false
		}
	}
	c.bytes = bytes
	return true
}
