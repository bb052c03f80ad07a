package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Died is the death that a recording ends with.
type Died struct {
	*death.Death
	// Hung says that it left no sign of its own, but hung at the time.
	Hung bool
	// OfMemory says that memory is the thing to look at.
	OfMemory bool
	Growing  []Growth
}

// DiedEarlier is a recent death of an earlier process.
type DiedEarlier struct {
	*model.EarlierDeath
	Ago time.Duration
}

// Growth is memory that one function allocated in the recording, and that was still held at
// its end. Answers give it as it is.
type Growth struct {
	At     model.Frame `json:"at"`
	Growth int64       `json:"growthBytes"`
	Bytes  int64       `json:"bytes"`
	// Probable says that no collection has told it from garbage.
	Probable bool `json:"probable,omitempty"`
}

func died(f *Facts) []*Finding {
	if slices.ContainsFunc(f.Hangs, func(h *Hang) bool { return h.Fatal() != nil }) {
		return nil // that finding tells of it
	}
	if f.Death != nil {
		return []*Finding{f.deathFinding(f.Death)}
	}
	if e := f.EarlierDeath; e != nil {
		if ago := time.Unix(0, f.Span.To).Sub(e.Time); ago < threshold.RecentDeath {
			return []*Finding{{Severity: Note, Basis: Read, Fault: DiedEarlier{e, max(ago, time.Second).Round(time.Second)}}}
		}
	}
	return nil
}

func (f *Facts) deathFinding(d *death.Death) *Finding {
	fault := Died{Death: d, Growing: f.growingAtDeath()}
	finding := &Finding{Severity: Critical, Basis: Read}
	if d.At != nil {
		finding.At = model.Frame{Func: d.At.Func, File: d.At.File, Line: d.At.Line}
		finding.Culprits = culprits(d.Probable || d.Kind == rt.CrashOutOfMemory, finding.At)
	}
	if d.Probable || d.Kind == death.Unknown {
		finding.Basis = Inferred
	}
	fault.OfMemory = d.Kind == rt.CrashOutOfMemory || d.Kind == death.Unknown && len(fault.Growing) > 0
	if fault.OfMemory && len(fault.Growing) > 0 {
		finding.At = fault.Growing[0].At
		finding.Culprits = append(guessed(finding.At), finding.Culprits...)
	}
	if d.Kind == death.Unknown {
		fault.Hung = slices.ContainsFunc(slices.Concat(deadlocked(f), stuck(f), dryPools(f)), (*Finding).isHang)
		if !fault.Hung {
			finding.Severity = warningIf(!d.IsQuiet() || fault.OfMemory && fault.Growing[0].Growth >= threshold.FatalGrowth)
		}
	}
	finding.Fault, finding.Key = fault, CauseKey{Object: string(d.Kind), Func: finding.At.Func}
	if d.Kind == death.TimedOut { // each package has a time of its own
		finding.Key.Culprit = f.Info.Process.Name
	}
	return finding
}

// isHang reports whether the finding is of work that does not move.
func (f *Finding) isHang() bool {
	pool, isPool := f.Fault.(PoolDry)
	return f.IsFault() && (!isPool || pool.Queue != nil)
}

// growingAtDeath asks less than growingHeap does: a single allocation is no trend, but can kill.
func (f *Facts) growingAtDeath() []Growth {
	const most = 3
	all := []Growth{}
	for _, p := range f.Samples.Functions {
		g := Growth{At: p.At, Growth: min(p.Allocated, p.LiveAt.Change()), Bytes: p.Heap.Live}
		// What a function that hardly ever frees has allocated since the last collection is likely alive.
		if held := p.Heap.Live + p.Heap.Recent; p.Heap.Freed <= held/threshold.KeptPerFreed && min(p.Allocated, held) > g.Growth {
			grown := min(p.Allocated, held)
			g = Growth{At: p.At, Growth: grown, Bytes: held, Probable: p.Heap.Recent > grown/2}
		}
		if g.Growth >= threshold.HeapLeak {
			all = append(all, g)
		}
	}
	slices.SortFunc(all, func(a, b Growth) int {
		return cmp.Or(cmp.Compare(b.Growth, a.Growth), cmp.Compare(a.At.Func, b.At.Func))
	})
	return all[:min(len(all), most)]
}
