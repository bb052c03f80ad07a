package diff

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

const (
	// A change counts from this many standard deviations, which chance reaches about
	// once in 2,000 tries, and from this share of the larger value.
	leastDeviations = 3.5
	leastShare      = 0.15

	// bytesPerSample is the runtime's default for runtime.MemProfileRate.
	bytesPerSample = 512 << 10
)

// Sites is a profile added up by site. A stack's site is the innermost function of the
// user's, so a site's weight includes the libraries that it calls. A stack with none of
// the user's code goes to the function that its goroutine was started on.
type Sites struct {
	byFunc map[string]*site
	total  int64
	// grain is the weight of one sample.
	grain float64
}

type site struct {
	weight int64
	user   bool
	lines  map[event.Frame]int64
	called map[string]int64
}

// SitesOf adds a profile up by site.
func SitesOf(p *profile.Profile) *Sites {
	s := &Sites{byFunc: map[string]*site{}, total: p.Total, grain: float64(p.Total) / float64(max(p.Count, 1))}
	if p.Measure.Unit == event.MeasureAlloc.Unit { // Count is then of objects, and not of samples
		s.grain = max(s.grain, bytesPerSample)
	}
	program := frames.For(p.Info.Process)
	var stack []event.Frame
	for _, row := range p.Rows {
		stack = stack[:0]
		for list, i := p.Stacks[row.Stack], 0; i < list.Len(); i++ {
			stack = append(stack, p.Frames[list.At(i)].Frame)
		}
		found := program.Site(stack)
		at := found.User
		if found.Index < 0 {
			at = entryOf(program, stack)
		}
		sum := s.byFunc[at.Func]
		if sum == nil {
			sum = &site{user: found.Index >= 0, lines: map[event.Frame]int64{}, called: map[string]int64{}}
			s.byFunc[at.Func] = sum
		}
		sum.weight += row.Weight
		sum.lines[at] += row.Weight
		sum.called[found.Called.Func] += row.Weight
	}
	return s
}

func entryOf(program frames.Program, stack []event.Frame) event.Frame {
	for _, f := range slices.Backward(stack) {
		if program.Owner(f) != frames.Nobody && f.Func != "runtime.goexit" {
			return f
		}
	}
	return stack[0]
}

// Change is one amount in two recordings.
type Change struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Noise is the largest difference that chance would plausibly make.
	Noise float64 `json:"noise"`
	// Significant says that the difference is beyond Noise, and large enough to matter.
	Significant bool `json:"significant"`
}

func newChange(before, after, variance float64) Change {
	c := Change{Before: before, After: after, Noise: leastDeviations * math.Sqrt(max(variance, 0))}
	c.Significant = c.size() > c.Noise && c.size() >= leastShare*max(before, after)
	return c
}

func (c Change) size() float64 { return math.Abs(c.After - c.Before) }

// SiteChange is the change at one site.
type SiteChange struct {
	words.Frame
	Change
	// In is the function, of those that the site calls, which has most of the change.
	In string `json:"in,omitempty"`
}

// Scaled is sites with what their weights are divided by: requests, seconds or 1.
type Scaled struct {
	*Sites
	Per float64
}

// Pool returns several profiles as if they were one.
func Pool(all []Scaled) Scaled {
	pool := Scaled{Sites: &Sites{byFunc: map[string]*site{}}}
	for _, s := range all {
		pool.Per, pool.total, pool.grain = pool.Per+s.Per, pool.total+s.total, max(pool.grain, s.grain)
		for name, one := range s.byFunc {
			if pool.byFunc[name] == nil {
				pool.byFunc[name] = &site{user: one.user, lines: one.lines, called: map[string]int64{}}
			}
			pool.byFunc[name].weight += one.weight
			for called, weight := range one.called {
				pool.byFunc[name].called[called] += weight
			}
		}
	}
	return pool
}

// CompareSites returns the change of the total and of each site. Significant changes come
// first, among them those in the user's code, and then the larger before the smaller.
func CompareSites(a, b Scaled) (total Change, sites []SiteChange) {
	// Samples come as a Poisson process does. The variance is that of one rate behind both.
	change := func(before, after int64) Change {
		rate := float64(before+after) / (a.Per + b.Per)
		return newChange(float64(before)/a.Per, float64(after)/b.Per, rate*(cmp.Or(a.grain, b.grain)/a.Per+cmp.Or(b.grain, a.grain)/b.Per))
	}
	total = change(a.total, b.total)
	for _, name := range keysOfBoth(a.byFunc, b.byFunc) {
		before, after := cmp.Or(a.byFunc[name], new(site)), cmp.Or(b.byFunc[name], new(site))
		c := SiteChange{Change: change(before.weight, after.weight)}
		c.Significant = c.Significant && c.size() >= 0.01*max(total.Before, total.After)
		c.Frame = words.FrameOf(cmp.Or(b.byFunc[name], before).heaviestLine())
		c.User = before.user || after.user
		for _, called := range keysOfBoth(before.called, after.called) {
			if part := float64(after.called[called])/b.Per - float64(before.called[called])/a.Per; c.Significant && part/(c.After-c.Before) > 0.6 {
				c.In = called
			}
		}
		sites = append(sites, c)
	}
	slices.SortStableFunc(sites, func(x, y SiteChange) int {
		return cmp.Or(trueFirst(x.Significant, y.Significant), trueFirst(x.User, y.User), cmp.Compare(y.size(), x.size()))
	})
	return total, sites
}

func (s *site) heaviestLine() event.Frame {
	return slices.MaxFunc(slices.Collect(maps.Keys(s.lines)), func(a, b event.Frame) int {
		return cmp.Or(cmp.Compare(s.lines[a], s.lines[b]), cmp.Compare(b.Line, a.Line))
	})
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
