package explain

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// interval is a span of Unix nanoseconds.
type interval struct{ from, to int64 }

func (in interval) length() time.Duration { return time.Duration(max(in.to-in.from, 0)) }

func (in interval) middle() int64 { return in.from + (in.to-in.from)/2 }

// overlap returns the part that two intervals share, which has no length if there is none.
func (in interval) overlap(other interval) interval {
	return interval{max(in.from, other.from), min(in.to, other.to)}
}

// intervals are sorted, and do not overlap.
type intervals []interval

func merge(all []interval) intervals {
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var merged intervals
	for _, next := range all {
		if n := len(merged); n > 0 && next.from <= merged[n-1].to {
			merged[n-1].to = max(merged[n-1].to, next.to)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// after returns those that end at or after t.
func (s intervals) after(t int64) intervals {
	return s[sort.Search(len(s), func(i int) bool { return s[i].to >= t }):]
}

func (s intervals) touch(from, to int64) bool {
	rest := s.after(from)
	return len(rest) > 0 && rest[0].from <= to
}

// within returns how much of them lies inside part.
func (s intervals) within(part interval) (sum time.Duration) {
	for _, in := range s.after(part.from) {
		if in.from >= part.to {
			break
		}
		sum += in.overlap(part).length()
	}
	return sum
}
