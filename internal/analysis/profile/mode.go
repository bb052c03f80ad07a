package profile

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// MeasureEvents is the measure of a profile that counts the records which are not samples.
var MeasureEvents = event.Measure{Name: "events", Unit: "count"}

// mode is what people are told about a measure. One that is not listed is summed all the same.
type mode struct {
	event.Measure
	title    string
	provider string // to advise; nothing is decided by it
	ifEmpty  string // why a recording that took it may have no sample
}

// modes are in the order of preference when none is asked for.
var modes = []mode{
	{event.MeasureCPU, "CPU time", "go.cpu", "the process was idle"},
	{event.MeasureWall, "Wall-clock time", "go.wall", "the process was idle"},
	{event.MeasureAlloc, "Allocated memory", "go.heap", "too little was allocated"},
	{event.MeasureLive, "Live memory", "go.heap", "the heap is small"},
	{event.MeasureGoroutines, "Goroutines", "go.goroutines", "there was no room to count them"},
	{Measure: MeasureEvents, title: "Events"},
}

// Modes returns the names that users may ask for.
func Modes() []string {
	names := make([]string, len(modes))
	for i, m := range modes {
		names[i] = m.Name
	}
	return names
}

// CheckMode refuses a name that is neither empty nor one of [Modes].
func CheckMode(name string) error {
	if name != "" && modeOf(strings.ToLower(name)).title == "" {
		return fault.Invalid.Errorf("unknown mode %q: use one of %s", name, strings.Join(Modes(), ", "))
	}
	return nil
}

func modeOf(name string) mode {
	if i := slices.IndexFunc(modes, func(m mode) bool { return m.Name == name }); i >= 0 {
		return modes[i]
	}
	return mode{Measure: event.Measure{Name: name, Unit: MeasureEvents.Unit}}
}

// preference is greater for the measure that a profile shows first. One that is not
// listed comes after the built-in samplers, and before events.
func preference(m event.Measure) int {
	if m == MeasureEvents {
		return 0
	}
	if i := slices.IndexFunc(modes, func(known mode) bool { return known.Measure == m }); i >= 0 {
		return 1 + len(modes) - i
	}
	return 1
}
