package foreign

import (
	"github.com/diagpipe/diagpipe/internal/event"
)

// The providers' events, with the fields that traces and profiles can fill. Readers go by the fields' names.
var (
	cpuSchema   = sampleSchema("go.cpu", "Sample", event.MeasureCPU, event.FieldOf("weight", event.KindDuration), objects)
	waitSchema  = sampleSchema("go.wall", "Sample", event.MeasureWall, cpuSchema.Fields...)
	allocSchema = sampleSchema("go.heap", "Alloc", event.MeasureAlloc, integer("weight"), objects)
	liveSchema  = sampleSchema("go.heap", "Live", event.MeasureLive, integer("weight"), objects, integer("freed"), site)
	countSchema = sampleSchema("go.goroutines", "Count", event.MeasureGoroutines, integer("goroutines"), site, integer("sites"))

	countersSchema = &event.Schema{Provider: "go.runtime", Name: "Counters", Level: event.Informational, Role: event.RoleCounters, Fields: []event.Field{
		event.FieldOf("interval", event.KindDuration), float("cpu"), float("cpuLimit"), integer("gomaxprocs"),
		integer("heapBytes"), integer("heapLiveBytes"), integer("heapGoalBytes"), float("allocRate"),
		integer("gcCycles"), float("gcCPU"), float("gcIdleCPU"), integer("runnable"), event.FieldOf("schedLatencyP99", event.KindDuration),
	}}

	objects = integer("objects")
	site    = event.FieldOf("site", event.KindUint64)
)

func integer(name string) event.Field { return event.FieldOf(name, event.KindInt64) }
func float(name string) event.Field   { return event.FieldOf(name, event.KindFloat64) }

func sampleSchema(provider, name string, m event.Measure, fields ...event.Field) *event.Schema {
	return &event.Schema{Provider: provider, Name: name, Level: event.Informational, Role: event.RoleSample, Measure: m, Fields: fields}
}

// payload lays out fields that each take eight bytes.
func payload(values ...int64) []byte {
	b := make([]byte, 0, 8*len(values))
	for _, v := range values {
		b = event.AppendUint64s(b, uint64(v))
	}
	return b
}
