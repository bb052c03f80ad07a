package profile

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// MeasureEvents is the measure of a profile that counts the records which are not samples.
var MeasureEvents = event.Measure{Name: "events", Unit: "count"}

// mode is a measure that users may ask for. One that is not listed is summed all the same.
type mode struct {
	event.Measure
	provider string // to advise; nothing is decided by it
}

// modes are in the order of preference when none is asked for.
var modes = []mode{
	{event.MeasureCPU, "go.cpu"},
	{event.MeasureWall, "go.wall"},
	{event.MeasureAlloc, "go.heap"},
	{event.MeasureLive, "go.heap"},
	{event.MeasureGoroutines, "go.goroutines"},
	{Measure: MeasureEvents},
}

// ProviderOf returns the built-in provider that samples a mode, or "".
func ProviderOf(name string) string { return modeOf(name).provider }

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
	if name != "" && !slices.Contains(Modes(), strings.ToLower(name)) {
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
