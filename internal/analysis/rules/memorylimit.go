package rules

import (
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// HeapAtLimit is a heap that has filled GOMEMLIMIT.
type HeapAtLimit struct {
	GCCores float64
	Largest Most
}

// ContainerFull is a container that is about to be killed, or that the kernel stalls.
type ContainerFull struct {
	// Outside says that most of the memory is not the runtime's, and then there is no Largest.
	Outside bool
	Largest Most
	// Garbage says that GOMEMLIMIT is not set, and would make room.
	Garbage bool
}

func atMemoryLimit(f *Facts) (found []*Finding) {
	now := f.Counters.Now()
	over := now.LimitBytes > 0 && now.LiveBytes >= now.LimitBytes
	if over || f.Counters.ShareLately(isAtGoLimit) >= threshold.AtGoLimitShare {
		finding := measured(criticalIf(over || f.isThrashing()), HeapAtLimit{f.gcCores(), f.Largest()}, f.Largest())
		finding.Key.Object = "GOMEMLIMIT"
		found = append(found, finding)
	}
	// Under GOMEMLIMIT the runtime makes room by itself, but it knows only of its own memory.
	outside := max(now.ContainerBytes-now.RuntimeBytes, 0)
	protected := now.LimitBytes > 0 && now.LimitBytes+outside < now.ContainerLimit && len(found) == 0
	if now.ContainerLimit > 0 && float64(now.ContainerBytes) >= threshold.NearContainerLimit*float64(now.ContainerLimit) && !protected {
		fault := ContainerFull{Outside: outside > now.ContainerBytes/2}
		if !fault.Outside {
			fault.Largest, fault.Garbage = f.Largest(), now.LimitBytes <= 0 && now.LiveBytes+outside < threshold.Of(threshold.RoomToCollect, now.ContainerLimit)
		}
		found = append(found, measured(Critical, fault, fault.Largest))
	}
	return found
}

// isAtGoLimit reports whether GOMEMLIMIT leaves the collector little room. Being near the
// limit is not enough: with GOGC=off a healthy heap grows to it in every cycle.
func isAtGoLimit(r model.Reading) bool {
	near := threshold.NearGoLimit * float64(r.LimitBytes)
	return near > 0 && (float64(r.LiveBytes) >= near || float64(r.RuntimeBytes) >= near && float64(r.GoalBytes) <= threshold.TightGoal*float64(r.LiveBytes))
}

// Largest returns the function that keeps the most memory alive. What is allocated during a collection
// passes for alive until the next, so a function's turnover during the recording is taken off.
func (f *Facts) Largest() Most {
	top, _ := f.Samples.Top(func(p *model.Function) int64 {
		return p.Heap.Live - max(p.FreedLately, min(p.Heap.Freed, p.Allocated))
	})
	if top == nil {
		return Most{}
	}
	if f.has(TwoReadings) && f.Counters.Now().LiveBytes > 0 { // samples are estimates
		return Most{top.At, min(top.Heap.Live, f.Counters.Now().LiveBytes)}
	}
	return Most{top.At, top.Heap.Live}
}
