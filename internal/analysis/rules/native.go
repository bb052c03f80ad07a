package rules

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
)

// NativePart is a part of the memory outside Go. Answers give it as it is.
type NativePart string

// The parts that can leak. A mapped file that is being read is none: the kernel takes its pages back.
const (
	CHeap        NativePart = "c-heap"
	Anonymous    NativePart = "anonymous"
	ThreadStacks NativePart = "thread-stacks"
	SharedMemory NativePart = "shared"
	FileMappings NativePart = "file-mappings" // their number, and not their bytes
)

// NativeLeak is memory outside Go that grows at a steady pace, right up to the recording's end.
type NativeLeak struct {
	// Part is the one that grew the most. Rise is of them all, but for FileMappings.
	Part NativePart
	Rise trend.Series
	// Calls has one for each culprit.
	Calls []*model.OutsideCall
	// Limit is the container's, and is reached in Left, unless that is 0.
	Limit int64
	Left  time.Duration
}

func growingOutside(f *Facts) (found []*Finding) {
	o := &f.Outside
	if rise := o.Kept.Rise(threshold.NativeLeak); rise != nil {
		l := NativeLeak{Part: fastestPart(o, len(rise)), Rise: rise}
		if f.has(TwoReadings) && f.Counters.Now().ContainerLimit > 0 {
			now := f.Counters.Now()
			l.Limit, l.Left = now.ContainerLimit, timeToReach(now.ContainerLimit-now.ContainerBytes, rise)
		}
		found = append(found, f.nativeFinding(l))
	}
	// Each shared mapping of a file in memory is a file mapping, and may be what made the rest grow.
	if rise := o.FileMappings.Rise(threshold.MappingLeak); rise != nil && found == nil {
		found = append(found, f.nativeFinding(NativeLeak{Part: FileMappings, Rise: rise}))
	}
	return found
}

// fastestPart goes by the last few readings.
func fastestPart(o *model.Outside, readings int) (fastest NativePart) {
	parts := []NativePart{CHeap, Anonymous, ThreadStacks, SharedMemory}
	var most int64
	for i, s := range []trend.Series{o.CHeap, o.Anonymous, o.ThreadStacks, o.Shared} {
		if grown := s[len(s)-readings:].Change(); grown > most {
			fastest, most = parts[i], grown
		}
	}
	return fastest
}

func (f *Facts) nativeFinding(l NativeLeak) *Finding {
	finding := &Finding{Severity: criticalIf(l.Left > 0 && l.Left < threshold.SoonAtLimit), Basis: Measured, Key: CauseKey{Object: string(l.Part)}}
	if f.Outside.Now.Estimated {
		finding.Basis = Inferred
	}
	// These are always guesses, since the sizes of calls to C and mmap are not seen.
	for _, call := range candidatesFor(l.Part, f.Outside.Calls()) {
		if all := f.changeable(append(finding.Culprits, guessed(call.At)...)); len(all) > len(finding.Culprits) && len(all) <= mostSites {
			finding.Culprits, l.Calls = all, append(l.Calls, call)
		}
	}
	finding.Fault = l
	return finding
}

// candidatesFor orders the calls that could have made a part grow, the likeliest first. The trace has
// no sizes, so all that it can go by is how often a function calls what takes memory and what gives it back.
func candidatesFor(part NativePart, calls []*model.OutsideCall) []*model.OutsideCall {
	type caller struct {
		function string
		isC      bool
	}
	balances := map[caller]int64{}
	for _, c := range calls {
		balances[caller{c.At.Func, c.IsC}] += effectOf(c.Callee) * c.Count
	}
	const unlikely = 3
	rank := func(c *model.OutsideCall) int {
		effect, keeps := effectOf(c.Callee), balances[caller{c.At.Func, c.IsC}] > threshold.Of(threshold.UnfreedShare, c.Count)
		if !c.IsC && c.Library.Name != "" { // an allocator also unmaps the ends of what it keeps, to align it
			keeps = true
		}
		switch {
		case effect < 0, effect > 0 && !keeps, !c.IsC && (part == CHeap || part == ThreadStacks):
			return unlikely
		case effect > 0 && c.IsC == (part == CHeap):
			return 0
		case effect > 0:
			return 1
		}
		return 2
	}
	calls = slices.DeleteFunc(calls, func(c *model.OutsideCall) bool { return rank(c) == unlikely })
	slices.SortStableFunc(calls, func(a, b *model.OutsideCall) int { return cmp.Compare(rank(a), rank(b)) })
	return calls
}

// effectOf guesses by a function's name whether it takes memory (1), gives it back (-1), or neither.
func effectOf(callee string) int64 {
	name := strings.ToLower(callee)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switch {
	case has("free", "unmap", "dealloc", "destroy", "release", "close", "finalize", "unref"):
		return -1
	case has("alloc", "mmap", "cstring", "cbytes", "dup", "new", "create", "open", "prepare"):
		return 1
	}
	return 0
}

// knowsOutside reports whether the recording has the parts, or counters by which nothing outside Go grew.
func (f *Facts) knowsOutside() bool {
	if len(f.Outside.Kept) >= trend.MinPoints {
		return true
	}
	return f.has(TwoReadings) && f.Counters.Now().ResidentBytes > 0 &&
		f.Counters.Series(func(r model.Reading) int64 { return r.ResidentBytes - r.RuntimeBytes }).Change() < threshold.NativeLeak
}
