package foreign

import (
	"math"
	"slices"
	"time"

	"golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	readingEvery = int64(250 * time.Millisecond)
	// timedOneIn is how many waits for a CPU there are for each that is timed, as in the runtime.
	timedOneIn = 8
	// unknown is the value of a counter that the trace has yet to tell.
	unknown = -1
)

// work is what a goroutine has a processor for.
type work uint8

const (
	noWork work = iota
	programWork
	collectorWork
	idleCollectorWork // on a processor that nothing else wanted
	kindsOfWork
)

// meter works out the runtime's counters from the events of a trace.
type meter struct {
	// sampled says that CPU samples bound the CPU time. Otherwise that is how long goroutines
	// had a processor, which on a crowded machine is more than they ran.
	sampled bool

	procs, heap, live, goal, cycles int64 // a size is 0 until it is known

	running  map[trace.GoID]work
	runnable map[trace.GoID]int64 // since when
	busy     [kindsOfWork]int64   // how many do each kind of work
	now      int64                // how far spent reaches
	starts   int

	// These are since the last reading.
	read               int64 // when that was, or 0
	spent              [kindsOfWork]int64
	allocated, samples int64
	waits              []int64
}

// add takes the next event, and reports whether a reading is due.
func (m *meter) add(e *trace.Event, now int64) bool {
	if m.running == nil {
		m.running, m.runnable, m.now = map[trace.GoID]work{}, map[trace.GoID]int64{}, now
	}
	switch e.Kind() {
	case trace.EventStateTransition:
		if t := e.StateTransition(); t.Resource.Kind == trace.ResourceGoroutine {
			from, to := t.Goroutine()
			m.move(t.Resource.Goroutine(), from, to, now)
		}
	case trace.EventLabel:
		switch e.Label().Label {
		case "GC (dedicated)", "GC (fractional)":
			m.turnTo(collectorWork, e.Goroutine(), now)
		case "GC (idle)":
			m.turnTo(idleCollectorWork, e.Goroutine(), now)
		}
	case trace.EventRangeBegin, trace.EventRangeEnd:
		switch name, ends := e.Range().Name, e.Kind() == trace.EventRangeEnd; {
		case name == "GC mark assist" && ends:
			m.turnTo(programWork, e.Goroutine(), now)
		case name == "GC mark assist":
			m.turnTo(collectorWork, e.Goroutine(), now)
		case name == "GC concurrent mark phase" && ends: // the world is stopped, and the heap is what was marked
			m.cycles, m.live = m.cycles+1, m.heap
		}
	case trace.EventMetric:
		m.measure(e.Metric())
	case trace.EventStackSample:
		m.samples++
	}
	return m.procs > 0 && (m.read == 0 || now-m.read >= readingEvery)
}

func (m *meter) measure(metric trace.Metric) {
	switch value := int64(min(metric.Value.Uint64(), math.MaxInt64)); metric.Name {
	case "/sched/gomaxprocs:threads":
		m.procs = value
	case "/gc/heap/goal:bytes":
		m.goal = value
	case "/memory/classes/heap/objects:bytes":
		if m.heap > 0 {
			m.allocated += max(value-m.heap, 0)
		}
		m.heap = value
	}
}

func (m *meter) move(g trace.GoID, from, to trace.GoState, now int64) {
	if from == to { // each generation restates it
		return
	}
	switch from {
	case trace.GoRunning:
		m.turnTo(noWork, g, now)
	case trace.GoRunnable:
		if m.starts++; m.starts%timedOneIn == 0 {
			m.waits = append(m.waits, now-m.runnable[g])
		}
		delete(m.runnable, g)
	}
	switch to {
	case trace.GoRunning:
		m.turnTo(programWork, g, now)
	case trace.GoRunnable:
		m.runnable[g] = now
	}
}

func (m *meter) turnTo(w work, g trace.GoID, now int64) {
	m.advance(now)
	m.busy[m.running[g]]--
	if m.busy[w]++; w == noWork {
		delete(m.running, g)
	} else {
		m.running[g] = w
	}
}

func (m *meter) advance(now int64) {
	for w := programWork; w < kindsOfWork; w++ {
		m.spent[w] += m.busy[w] * max(now-m.now, 0)
	}
	m.now = max(m.now, now)
}

// isBehind reports whether a last reading would add to those that have been made.
func (m *meter) isBehind(end int64) bool { return m.read != 0 && end > m.read }

// reading returns the counters, and begins the next interval.
func (m *meter) reading(now int64) event.Record {
	m.advance(now)
	var interval, p99 int64
	if m.read != 0 {
		interval = now - m.read
	}
	if slices.Sort(m.waits); len(m.waits) > 0 {
		p99 = m.waits[len(m.waits)*99/100]
	}
	per := func(unit time.Duration, amount int64) int64 {
		if interval <= 0 {
			return 0
		}
		return int64(math.Float64bits(float64(amount) * float64(unit) / float64(interval)))
	}
	known := func(size int64) int64 {
		if size == 0 {
			return unknown
		}
		return size
	}
	collector := m.spent[collectorWork] + m.spent[idleCollectorWork]
	cpu := m.spent[programWork] + collector
	if m.sampled {
		cpu = min(cpu, m.samples*int64(samplePeriod))
	}
	r := event.Record{Schema: countersSchema, Time: now, Payload: payload(
		interval, per(1, cpu), int64(math.Float64bits(float64(m.procs))), m.procs,
		known(m.heap), known(m.live), known(m.goal), per(time.Second, m.allocated),
		m.cycles, per(1, collector), per(1, m.spent[idleCollectorWork]), int64(len(m.runnable)), p99,
	)}
	m.read, m.spent, m.allocated, m.samples, m.waits = now, [kindsOfWork]int64{}, 0, 0, m.waits[:0]
	return r
}
