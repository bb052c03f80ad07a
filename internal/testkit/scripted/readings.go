package scripted

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// Period is the time between two readings of the counters or of the heap, and between two counts of goroutines.
const Period = 250 * time.Millisecond

// Values is the fields of a record, by name. Each is an int, an int64, a float64, a time.Duration, a bool or a string.
type Values map[string]any

// Record makes a record of "provider/Event".
func (v Values) Record(name string, role event.Role) event.Record {
	kinds := map[string]event.Kind{
		"int": event.KindInt64, "int64": event.KindInt64, "float64": event.KindFloat64,
		"time.Duration": event.KindDuration, "bool": event.KindBool, "string": event.KindString,
	}
	var fields, values []any
	for _, key := range slices.Sorted(maps.Keys(v)) {
		fields, values = append(fields, key, kinds[fmt.Sprintf("%T", v[key])]), append(values, v[key])
	}
	schema := eventtest.Schema(name, fields...)
	schema.Role = role
	return event.Record{Schema: schema, Payload: eventtest.Payload(values...)}
}

// Counters adds readings of the runtime's counters. They are those of a healthy process with
// 4 CPUs and no limits, but for what change does to each. It may be nil.
func (r *Recording) Counters(change func(at time.Duration, v Values)) *Recording {
	for at := time.Duration(0); at <= r.length; at += Period {
		v := Values{
			"interval": min(at, Period), "cpu": 0.3, "cpuLimit": 4.0, "gcCPU": 0.01, "gcIdleCPU": 0.0,
			"throttled": time.Duration(0), "schedLatencyP99": 50 * time.Microsecond, "gomaxprocs": 4, "runnable": 0,
			"rssBytes": 70 << 20, "runtimeBytes": 60 << 20, "heapBytes": 30 << 20, "heapLiveBytes": 20 << 20, "heapGoalBytes": 40 << 20,
			"allocRate": 1e6, "gcCycles": int64(10 + at/time.Second), "goroutines": 20, "threads": 10, "fds": 12, "fdLimit": 1024, "inFlight": 0,
		}
		if change != nil {
			change(at, v)
		}
		r.Add(at, v.Record(Counters+"/Counters", event.RoleCounters))
	}
	return r
}

var (
	cpuSchema   = eventtest.SampleSchema("go.cpu/Sample", event.MeasureCPU, "weight", event.KindDuration)
	wallSchema  = eventtest.SampleSchema("go.wall/Sample", event.MeasureWall, "weight", event.KindDuration)
	allocSchema = eventtest.SampleSchema("go.alloc/Sample", event.MeasureAlloc, "weight", event.KindInt64)
	liveSchema  = eventtest.SampleSchema("go.heap/Live", event.MeasureLive,
		"weight", event.KindInt64, "site", event.KindUint64, "recent", event.KindInt64, "freed", event.KindInt64)
	countSchema = eventtest.SampleSchema(Counts+"/Count", event.MeasureGoroutines, "weight", event.KindInt64, "site", event.KindUint64, "sites", event.KindInt64)
)

func (g *Goroutine) sample(schema *event.Schema, weight time.Duration, stack []string) event.Record {
	record := event.Record{Schema: schema, Payload: eventtest.Payload(weight), Activity: g.Activity(), Stack: g.r.Stack(g.stackAt(stack))}
	if a := g.current(); a != nil {
		record.Labels = routeLabel(a.Route)
	}
	return record
}

func routeLabel(route string) []event.Label {
	if route == "" {
		return nil
	}
	return []event.Label{{Key: event.RouteLabel, Value: route}}
}

// Wall adds a sample of wall time.
func (g *Goroutine) Wall(weight time.Duration, stack ...string) *Goroutine {
	g.r.Add(g.Now, g.sample(wallSchema, weight, stack))
	return g
}

// Log adds a log line, written at a stack.
func (g *Goroutine) Log(level event.Level, message string, stack ...string) *Goroutine {
	record := Values{"message": message}.Record(Logs+"/Log", event.RoleLog)
	record.Schema.Level, record.Activity, record.Stack = level, g.Activity(), g.r.Stack(g.stackAt(stack))
	g.r.Add(g.Now, record)
	return g
}

// Allocate adds samples of a stack that allocates some bytes each second.
func (r *Recording) Allocate(perSecond int64, stack ...string) {
	for at := Period; at <= r.length; at += Period {
		r.Add(at, event.Record{Schema: allocSchema, Payload: eventtest.Payload(perSecond / int64(time.Second/Period)), Stack: r.Stack(stack...)})
	}
}

// Heap adds readings of the bytes that a stack has allocated: those that were alive at the
// last collection, those that are newer, and those that have been freed.
func (r *Recording) Heap(bytes func(at time.Duration) (live, recent, freed int64), stack ...string) {
	site := uint64(len(r.added) + 1)
	for at := time.Duration(0); at <= r.length; at += Period {
		live, recent, freed := bytes(at)
		r.Add(at, event.Record{Schema: liveSchema, Payload: eventtest.Payload(live, site, recent, freed), Stack: r.Stack(stack...)})
	}
}

// addCounts counts the scripted goroutines by stack and route.
func (r *Recording) addCounts() {
	all, steps := r.newPositions(), r.steps
	var sites []position
	for at := time.Duration(0); at <= r.length; at += Period {
		for ; len(steps) > 0 && steps[0].at <= at; steps = steps[1:] {
			all.apply(&steps[0])
		}
		counts := map[position]int{}
		for _, p := range all {
			if p.state <= frames.Gone {
				continue
			}
			if p.state == frames.Waiting {
				p.stack = "runtime.gopark " + p.stack
			}
			if counts[p]++; !slices.Contains(sites, p) {
				sites = append(sites, p)
			}
		}
		for site, p := range sites {
			r.Add(at, event.Record{
				Schema: countSchema, Payload: eventtest.Payload(counts[p], uint64(site+1), len(sites)),
				Stack: r.Stack(p.stack), Labels: routeLabel(p.route),
			})
		}
	}
}
