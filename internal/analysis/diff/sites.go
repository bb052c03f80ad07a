package diff

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// bytesPerSample is the runtime's default for runtime.MemProfileRate.
const bytesPerSample = 512 << 10

const ownWork = "[diagpipe]"

// sites is a profile added up by site. A stack's site is the innermost function of the
// user's, so a site's weight includes the libraries that it calls. A stack with none of
// the user's code goes to the function that its goroutine was started on. All of
// diagpipe's work is one site, so that somebody's question does not pass for a change in the program.
type sites struct {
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

// sitesOf adds a profile up by site.
func sitesOf(p *profile.Profile) *sites {
	s := &sites{byFunc: map[string]*site{}, total: p.Total, grain: float64(p.Total) / float64(max(p.Count, 1))}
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
		if program.IsOurWork(stack) {
			found, at = frames.Site{Index: -1}, event.Frame{Func: ownWork}
		} else if found.Index < 0 {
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
	c := Change{Before: before, After: after, Noise: threshold.ChangeDeviations * math.Sqrt(max(variance, 0))}
	c.Significant = c.Size() > c.Noise && c.Size() >= threshold.ChangeShare*max(before, after)
	return c
}

// Size returns the difference, in either direction.
func (c Change) Size() float64 { return math.Abs(c.After - c.Before) }

// SiteChange is the change at one site.
type SiteChange struct {
	words.Frame
	Change
	// In is the function, of those that the site calls, which has most of the change.
	In string `json:"in,omitempty"`
}

// scaled is sites with what their weights are divided by: requests, seconds or 1.
type scaled struct {
	*sites
	per float64
}

// together returns several profiles as if they were one.
func together(all []scaled) scaled {
	pool := scaled{sites: &sites{byFunc: map[string]*site{}}}
	for _, s := range all {
		pool.per, pool.total, pool.grain = pool.per+s.per, pool.total+s.total, max(pool.grain, s.grain)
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

// compareSites returns the change of the total and of each site. Significant changes come
// first, among them those in the user's code, and then the larger before the smaller.
func compareSites(a, b scaled) (total Change, changes []SiteChange) {
	// Samples come as a Poisson process does. The variance is that of one rate behind both.
	change := func(before, after int64) Change {
		rate := float64(before+after) / (a.per + b.per)
		return newChange(float64(before)/a.per, float64(after)/b.per, rate*(cmp.Or(a.grain, b.grain)/a.per+cmp.Or(b.grain, a.grain)/b.per))
	}
	total = change(a.total, b.total)
	for _, name := range keysOfBoth(a.byFunc, b.byFunc) {
		before, after := cmp.Or(a.byFunc[name], new(site)), cmp.Or(b.byFunc[name], new(site))
		c := SiteChange{Change: change(before.weight, after.weight)}
		c.Significant = c.Significant && c.Size() >= 0.01*max(total.Before, total.After)
		c.Frame = words.FrameOf(cmp.Or(b.byFunc[name], before).heaviestLine())
		c.User = before.user || after.user
		for _, called := range keysOfBoth(before.called, after.called) {
			if part := float64(after.called[called])/b.per - float64(before.called[called])/a.per; c.Significant && part/(c.After-c.Before) > 0.6 {
				c.In = called
			}
		}
		changes = append(changes, c)
	}
	slices.SortStableFunc(changes, func(x, y SiteChange) int {
		return cmp.Or(model.CompareBools(y.Significant, x.Significant), model.CompareBools(y.User, x.User), cmp.Compare(y.Size(), x.Size()))
	})
	return total, changes
}

func (s *site) heaviestLine() event.Frame {
	return slices.MaxFunc(slices.Collect(maps.Keys(s.lines)), func(a, b event.Frame) int {
		return cmp.Or(cmp.Compare(s.lines[a], s.lines[b]), cmp.Compare(b.Line, a.Line))
	})
}

func keysOfBoth[K comparable, V any](a, b map[K]V) []K {
	names := map[K]string{}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
		names[key] = fmt.Sprint(key)
	}
	return slices.SortedFunc(maps.Keys(names), func(x, y K) int { return cmp.Compare(names[x], names[y]) })
}

// Outliers returns for each of several hosts' profiles the site that weighs at least twice what it
// does on the others, and a tenth of the host's whole; or nil. Amounts are for a second, unless they are levels.
func Outliers(profiles []*profile.Profile) []*SiteChange {
	all, found := make([]scaled, len(profiles)), make([]*SiteChange, len(profiles))
	for i, p := range profiles {
		if all[i] = (scaled{sitesOf(p), 1}); !p.Measure.IsLevel() {
			all[i].per = time.Duration(max(p.Info.End-p.Info.Start, 1)).Seconds()
		}
	}
	for i := range all {
		total, changes := compareSites(together(slices.Delete(slices.Clone(all), i, i+1)), all[i])
		if j := slices.IndexFunc(changes, func(s SiteChange) bool { return s.Significant && s.After >= 2*s.Before && s.After >= total.After/10 }); j >= 0 {
			found[i] = &changes[j]
		}
	}
	return found
}
