package render

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
)

// This file words what a recording lacks when no providers wrote it, so that advice to add one would be of no use.

var originNames = map[event.Origin]string{
	event.FromTrace:   "An execution trace",
	event.FromProfile: "This profile",
	event.FromDump:    "A dump",
	event.FromPprof:   "net/http/pprof",
}

const noPasses = "The execution trace shows no work that could stand for a request."

// lacksOfTime are what a longer recording would have, whatever its origin.
var lacksOfTime = []rules.Evidence{rules.LongEnough, rules.TwoReadings, rules.WatchedWaits, rules.CountedOften, rules.KnowsConsumers}

// whyOriginLacks returns "" if the recording's origin is not why it lacks some evidence.
func whyOriginLacks(m *model.Model, lacks rules.Evidence) string {
	switch origin := m.Info.Origin(); {
	case originNames[origin] == "", origin != event.FromProfile && origin != event.FromDump && slices.Contains(lacksOfTime, lacks):
		return ""
	case m.Info.Takes(event.SchedProvider) && (lacks == rules.TookRequests || lacks == rules.SomeRequest):
		return noPasses
	case origin == event.FromPprof && lacks == rules.KnowsWhoMoved:
		return "Some goroutines were at the same place each time, but only the execution trace tells whether they were the same ones."
	case origin == event.FromTrace && lacks == rules.SampledCPU:
		return "The trace has CPU samples only if a CPU profile ran at the same time."
	case lacks == rules.SeesQueues:
		return originNames[origin] + " shows senders that pile up, but not a channel that fills."
	case origin == event.FromDump && lacks == rules.WatchedWaits:
		return "The dump has only one goroutine."
	default:
		return originNames[origin] + " does not show it."
	}
}

// whyOriginCannot says that a profile or a dump has no answer to a question, and what has. It is "" for other recordings.
func whyOriginCannot(m *model.Model, tell string) string {
	if m.Info.Origin() == event.FromDump {
		return "A dump cannot tell " + tell + ": that takes an execution trace, or the server itself. diagpipe diagnose says what is stuck in it."
	}
	if m.Info.Origin() != event.FromProfile {
		return ""
	}
	return "This profile cannot tell " + tell + ": that takes an execution trace, or the server itself. diagpipe report shows what the profile has, and diagpipe diff compares two."
}

// canAnswer reports whether asking a question of the recording's origin would show anything.
func canAnswer(m *model.Model, q question) bool {
	measure, isProfile := map[question]event.Measure{askCPU: event.MeasureCPU, askAllocations: event.MeasureAlloc, askHeap: event.MeasureLive}[q]
	return m.Info.Origin() == "" || q != askDescriptors && (!isProfile || m.Info.TakesMeasure(measure.Name))
}
