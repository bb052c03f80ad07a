package rules

import (
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Evidence is something that a model may have or lack.
type Evidence uint8

// The kinds of evidence.
const (
	none Evidence = iota
	WholeFile
	LongEnough
	InTime // the later passes were made
	TookCounters
	TwoReadings
	KnowsMemoryLimit
	KnowsThreads
	KnowsThrottling
	SampledCPU
	KnowsDescriptors
	ListedDescriptors
	KnowsWhoConnects
	KnowsHeapSize
	KnowsWhatIsGarbage // a collection ran, the heap was walked, or the host hardly made it grow
	KnowsOutside
	TookRequests
	SomeRequest
	TookOutcomes // of requests, which only those that are declared have
	SomeOutcome
	TookCalls
	SomeCall
	TookLogs
	SomeLog
	LoggedLongEnough
	ReadTrouble
	SawGoroutines
	KnowsGoroutineTotal
	CountedOften // if at all
	SawWhoWaits  // by a count of goroutines, or a look
	WatchedWaits // for long enough
	KnowsWhoMoved
	KnowsConsumers
	SeesQueues // the lengths of channels
	SawWaits
	MayWalk
	WalkFinished
)

func (f *Facts) has(e Evidence) bool {
	census := &f.Census
	switch e {
	case WholeFile:
		return !f.HasNote(event.TopicCutShort)
	case LongEnough, LoggedLongEnough:
		return f.Span.Length() >= threshold.ShortestWatch
	case InTime:
		return !f.Limits.OutOfTime
	case TookCounters:
		return f.Info.TakesRole(event.RoleCounters) || f.has(TwoReadings)
	case TwoReadings:
		return len(f.Counters.Readings) >= 2
	case KnowsMemoryLimit:
		return max(f.Counters.Now().LimitBytes, f.Counters.Now().RuntimeBytes, f.Counters.Now().ContainerLimit) >= 0
	case KnowsThreads:
		return f.Counters.Now().Threads >= 0
	case KnowsThrottling:
		return f.Counters.Now().Throttled >= 0
	case SampledCPU:
		return f.sampledCPU()
	case KnowsDescriptors:
		return len(f.Descriptors.Open) >= trend.MinPoints || f.has(TwoReadings) && f.Counters.Now().FDs >= 0
	case ListedDescriptors:
		return len(f.Descriptors.Open) >= 2
	case KnowsWhoConnects:
		return f.knowsWhoConnects()
	case KnowsHeapSize:
		return f.Samples.HasHeap() || f.has(TwoReadings)
	case KnowsWhatIsGarbage:
		return !f.has(TwoReadings) || f.Counters.Collections() >= f.tellingCollections() || f.HeapGrowth() < threshold.HeapLeak || f.wasWalked() || f.hostHardlyAllocated()
	case KnowsOutside:
		return f.knowsOutside()
	case TookRequests:
		return f.Info.TakesRole(event.RoleRequest) || f.Info.Takes(event.SchedProvider)
	case TookOutcomes:
		return f.Info.TakesRole(event.RoleRequest)
	case SomeOutcome:
		return f.Declared() > 0
	case TookCalls:
		return f.Info.TakesRole(event.RoleCall)
	case TookLogs:
		return f.Info.TakesRole(event.RoleLog)
	case SomeCall:
		return f.Trouble.SawCall
	case SomeLog:
		return f.Trouble.SawLog
	case ReadTrouble:
		return f.Trouble.IsWhole()
	case SomeRequest:
		return f.Total > 0
	case SawGoroutines:
		return census.Counts > 0
	case KnowsGoroutineTotal:
		return census.Counts > 0 || f.has(TwoReadings)
	case CountedOften:
		return census.Counts == 0 || census.Counts >= trend.MinPoints && f.Covered().Length() >= threshold.ShortestWatch
	case SawWhoWaits:
		return f.has(SawGoroutines) || f.has(SawWaits)
	case WatchedWaits:
		return f.Waits.IsMoment && f.Waits.Look.Goroutines > 1 || f.Waits.Watched >= threshold.ShortestWatch || f.has(SawGoroutines) && f.has(CountedOften)
	case KnowsConsumers:
		return !f.Waits.IsMoment && f.knowsConsumers()
	case SeesQueues:
		return f.Info.Origin() == ""
	case KnowsWhoMoved:
		return census.Watched.Length() > 0 || f.has(SawWaits) && !f.Waits.Look.Cut || !census.LeavesDoubt()
	case SawWaits:
		return f.Waits.Look != nil
	case MayWalk: // with none that stood still, there was nothing to walk for
		return len(f.Waits.Look.Groups) == 0 && !f.Waits.IsMoment || f.Waits.Look.Walk == event.WalkDone || f.Waits.Look.Walk == event.WalkOverrun
	case WalkFinished:
		return f.Waits.Look.Walk != event.WalkOverrun
	}
	return true
}

// tellingCollections is how many it takes to tell a leak from garbage. Only go.heap knows what was allocated since the last.
func (f *Facts) tellingCollections() int64 {
	if f.Info.Origin() != "" {
		return trend.MinPoints
	}
	return 1
}

func (f *Facts) firstLacking(all []Evidence) Evidence {
	for _, e := range all {
		if !f.has(e) {
			return e
		}
	}
	return none
}
