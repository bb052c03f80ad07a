package model

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// Interval is a span of Unix nanoseconds.
type Interval struct{ From, To int64 }

// Length is 0 for an interval that ends before it begins.
func (in Interval) Length() time.Duration { return time.Duration(max(in.To-in.From, 0)) }

// Middle returns the time halfway through.
func (in Interval) Middle() int64 { return in.From + (in.To-in.From)/2 }

// Overlap returns the part that two intervals share, which has no length if there is none.
func (in Interval) Overlap(other Interval) Interval {
	return Interval{max(in.From, other.From), min(in.To, other.To)}
}

// Intervals are sorted, and do not overlap.
type Intervals []Interval

// Merge joins the intervals that overlap. It sorts all.
func Merge(all []Interval) Intervals {
	slices.SortFunc(all, func(a, b Interval) int { return cmp.Compare(a.From, b.From) })
	var merged Intervals
	for _, next := range all {
		if n := len(merged); n > 0 && next.From <= merged[n-1].To {
			merged[n-1].To = max(merged[n-1].To, next.To)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// after returns those that end at or after t.
func (s Intervals) after(t int64) Intervals {
	return s[sort.Search(len(s), func(i int) bool { return s[i].To >= t }):]
}

func (s Intervals) touch(from, to int64) bool {
	rest := s.after(from)
	return len(rest) > 0 && rest[0].From <= to
}

// Within returns how much of them lies inside part.
func (s Intervals) Within(part Interval) (sum time.Duration) {
	for _, in := range s.after(part.From) {
		if in.From >= part.To {
			break
		}
		sum += in.Overlap(part).Length()
	}
	return sum
}

// CompareBools orders false before true.
func CompareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
