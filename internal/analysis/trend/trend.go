// Package trend tells steady growth from noise, from a burst and from a warm-up.
package trend

import (
	"math"
	"time"
)

// Point is one reading. At is in Unix nanoseconds.
type Point struct{ At, Value int64 }

// Series is readings in time order.
type Series []Point

// MinPoints is the fewest readings that can show a trend.
const MinPoints = 3

// Last returns the last value, or 0.
func (s Series) Last() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].Value
}

// Span returns the time from the first reading to the last.
func (s Series) Span() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return time.Duration(s[len(s)-1].At - s[0].At)
}

// Change returns the last value less the first.
func (s Series) Change() int64 {
	if len(s) == 0 {
		return 0
	}
	return s.Last() - s[0].Value
}

// PerSecond returns the mean rate of change.
func (s Series) PerSecond() float64 { return float64(s.Change()) / max(s.Span(), 1).Seconds() }

// Grows reports whether the series rose by at least least, and is still rising.
func (s Series) Grows(least int64) bool { return s.Rise(least) != nil }

// shortestLateRise is the least time that a rise must have lasted if it began part-way.
const shortestLateRise = 4 * time.Second

// Rise returns the end of the series in which it grows, or nil. That is all of it, or
// its last half, or the last half of that, and so on.
func (s Series) Rise(least int64) Series {
	for !s.risesThroughout(least) {
		if s.Span() < 2*shortestLateRise {
			return nil
		}
		half := s.Tail(2)
		if len(half) == len(s) {
			return nil
		}
		s = half
	}
	return s
}

// risesThroughout goes by the lowest value in each third of the time, which a burst does
// not raise. And the last quarter must keep a third of the mean pace, which a warm-up does not.
func (s Series) risesThroughout(least int64) bool {
	if len(s) < MinPoints || s.Change() < least || s.Span() <= 0 {
		return false
	}
	peak := s[0].Value
	for _, p := range s {
		if peak = max(peak, p.Value); peak-p.Value > s.Change()/4 {
			return false // the rise is not much more than the noise
		}
	}
	lowest := s.lowestOfThirds(func(i int) int { return int(3 * float64(s[i].At-s[0].At) / float64(s.Span())) })
	if lowest[1] == math.MaxInt64 { // no reading fell in the middle of the time
		lowest = s.lowestOfThirds(func(i int) int { return 3 * i / len(s) })
	}
	step := max(s.Change()/8, 1)
	return lowest[1]-lowest[0] >= step && lowest[2]-lowest[1] >= step && lowest[2]-lowest[0] >= s.Change()/3 &&
		s.Tail(4).PerSecond() >= s.PerSecond()/3
}

func (s Series) lowestOfThirds(thirdOf func(i int) int) [3]int64 {
	lowest := [3]int64{math.MaxInt64, math.MaxInt64, math.MaxInt64}
	for i, p := range s {
		third := min(max(thirdOf(i), 0), 2) // a damaged file may have times out of order
		lowest[third] = min(lowest[third], p.Value)
	}
	return lowest
}

// Tail returns the readings that cover the last of some equal parts of the time.
func (s Series) Tail(parts int64) Series {
	if len(s) == 0 {
		return s
	}
	from := s[len(s)-1].At - int64(s.Span())/parts
	for len(s) > 2 && s[1].At <= from {
		s = s[1:]
	}
	return s
}

// MaxPoints is the most readings that [Series.Add] keeps.
const MaxPoints = 128

// Add appends a reading. A full series first forgets every second one, and from then on
// a reading that comes too soon replaces the last.
func (s Series) Add(at, value int64) Series {
	if n := len(s); n > 2 && s[n-1].At-s[n-2].At < int64(s.Span())/MaxPoints {
		s = s[:n-1]
	} else if n == MaxPoints {
		for i := range n / 2 {
			s[i] = s[2*i]
		}
		s = s[:n/2]
	}
	return append(s, Point{at, value})
}

// Evenly returns readings at even times from one time to another, for a series that has
// a reading only where its value changed. Before the first, it has the first's value.
func (s Series) Evenly(from, to int64) Series {
	const steps = 48
	if len(s) == 0 {
		return nil
	}
	even := make(Series, steps+1)
	for i := range even {
		at := to - (to-from)/steps*int64(steps-i)
		for len(s) > 1 && s[1].At <= at {
			s = s[1:]
		}
		even[i] = Point{at, s[0].Value}
	}
	return even
}
