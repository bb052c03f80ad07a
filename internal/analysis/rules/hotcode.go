package rules

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// CPUCost is what some of the user's code takes.
type CPUCost struct {
	Cores, Share float64 // the latter of the process's CPU time, less diagpipe's
	// Heaviest is the path that has the most of it.
	Heaviest *model.CPUPath
}

// Spinning is a loop that looks for work without ever waiting. Its heaviest path says how it looks.
type Spinning struct{ CPUCost }

// Wasteful is a line that makes again and again what it could keep.
type Wasteful struct{ CPUCost }

// Hot is a function that takes much of the CPU, with all that it calls. It may be doing just what it should.
type Hot struct{ CPUCost }

// paths is some of a model's CPU paths.
type paths []*model.CPUPath

func (all paths) where(wanted func(*model.CPUPath) bool) (some paths) {
	for _, p := range all {
		if wanted(p) {
			some = append(some, p)
		}
	}
	return some
}

func (all paths) cpu() (sum float64) {
	for _, p := range all {
		sum += float64(p.CPU)
	}
	return sum
}

func (all paths) heaviest() *model.CPUPath {
	return slices.MaxFunc(all, func(a, b *model.CPUPath) int { return cmp.Compare(a.CPU, b.CPU) })
}

// lineIn returns the line of a function that the heaviest path is at.
func (all paths) lineIn(function string) model.Frame {
	stack := all.heaviest().Frames
	return stack[slices.IndexFunc(stack, func(f model.Frame) bool { return f.Func == function })]
}

// byFunction lists each path under every function that it passes through. The names come in a fixed order.
func (all paths) byFunction() (names []string, under map[string]paths) {
	under = map[string]paths{}
	for _, p := range all {
		for _, f := range p.Frames {
			list := under[f.Func]
			if len(list) == 0 {
				names = append(names, f.Func)
			} else if list[len(list)-1] == p {
				continue
			}
			under[f.Func] = append(list, p)
		}
	}
	return names, under
}

// costOf returns what some paths take while they are in use. lasts says that there are enough samples, over long enough.
func (f *Facts) costOf(some paths) (cost CPUCost, lasts bool) {
	if len(some) == 0 {
		return cost, false
	}
	samples, seen := 0, some[0].Seen
	for _, p := range some {
		samples, seen = samples+p.Samples, model.Interval{From: min(seen.From, p.Seen.From), To: max(seen.To, p.Seen.To)}
	}
	watched := max(f.Span.Length(), threshold.ShortestWatch)
	if lasts = seen.Length() >= min(threshold.Of(threshold.Lasting, watched), threshold.HotFor); lasts {
		watched = seen.Length() + seen.Length()/time.Duration(samples)
	}
	cost = CPUCost{Cores: some.cpu() / float64(watched), Share: some.cpu() / float64(max(f.Samples.CPU-f.CPUPaths.Ours, 1)), Heaviest: some.heaviest()}
	if samples < threshold.HotSamples {
		return CPUCost{}, false
	}
	return cost, lasts
}

func hotCode(f *Facts) []*Finding {
	found, rest := f.spinningLoops(f.placedPaths())
	wasted, rest := f.waste(rest)
	if found = append(found, wasted...); f.has(TwoReadings) && len(overloaded(f))+len(throttled(f)) > 0 {
		return found // those name the busiest function
	}
	return append(found, f.hotFunctions(rest)...)
}

// placedPaths returns the paths, with the samples that lack the user's frames where they probably belong.
func (f *Facts) placedPaths() paths {
	all, unplaced := paths(slices.Clone(f.CPUPaths.Paths)), f.CPUPaths.Unplaced
	if f.readsGiveNothing() {
		for i, p := range all {
			if p.Use == frames.Reads {
				all[i] = new(*p)
				all[i].Use = frames.PollsInput
			}
		}
	}
	place := func(p, samples *model.CPUPath) {
		if p != nil && samples != nil {
			all = append(all, &model.CPUPath{
				Frames: p.Frames, Called: p.Called, Use: p.Use, Library: p.Library, Serving: p.Serving, Route: p.Route,
				CPU: samples.CPU, Samples: samples.Samples, Seen: samples.Seen,
			})
		}
	}
	for _, use := range slices.Sorted(maps.Keys(unplaced)) {
		known := all.where(func(p *model.CPUPath) bool { return p.Use == use && (use.IsWaste() || p.Called == "runtime.Gosched") })
		if len(known) > 0 {
			place(known.heaviest(), unplaced[use])
		} else if use == frames.Yields {
			place(f.Census.Yielder(), unplaced[use])
		}
	}
	place(f.briefSleeper(), unplaced[frames.HandsOver])
	return all
}

// readsGiveNothing reports whether the process has at times made far more reads than it got bytes.
// At other times one large read may hide them.
func (f *Facts) readsGiveNothing() bool {
	empty := func(r model.Reading) bool { return r.ReadRate-r.ReadByteRate >= threshold.EmptyReads }
	return slices.ContainsFunc(f.Counters.Readings, empty)
}

// briefSleeper returns the path of a sleep that is too short to be a wait, or nil.
func (f *Facts) briefSleeper() *model.CPUPath {
	if p, perSecond := f.Census.Sleeper(); perSecond >= threshold.SpinSleeps {
		return p
	}
	return nil
}

// spinningLoops also returns the paths that are in none of them.
func (f *Facts) spinningLoops(all paths) (found []*Finding, rest paths) {
	names, under := all.byFunction()
	taken := map[*model.CPUPath]bool{}
	spins := map[string]paths{}
	for _, name := range names {
		spins[name] = f.spin(under[name])
	}
	for _, name := range names {
		if spins[name] == nil || taken[spins[name].heaviest()] {
			continue
		}
		// A helper that only looks is not to blame, but the caller that keeps asking it.
		stack := spins[name].heaviest().Frames
		loop := name
		for _, caller := range stack[slices.Index(stack, spins[name].lineIn(name))+1:] {
			own := under[caller.Func].where(func(p *model.CPUPath) bool { return p.Frames[0].Func == caller.Func })
			if spins[caller.Func] != nil && own.cpu() >= threshold.LoopShare*under[caller.Func].cpu() {
				loop = caller.Func
			}
		}
		cost, _ := f.costOf(under[loop])
		if polls := spins[loop].where(func(p *model.CPUPath) bool { return p.Use.IsPolling() }); len(polls) > 0 {
			cost.Heaviest = polls.heaviest()
		}
		guess := cost.Heaviest.Use == frames.PollsInput
		at := paths{cost.Heaviest}.lineIn(loop)
		callers := cost.Heaviest.Frames[slices.Index(cost.Heaviest.Frames, at)+1:]
		for _, p := range under[loop] {
			taken[p] = true
			if at.Line == 1 { // where the compiler puts the jump of for {}
				at = paths{p}.lineIn(loop)
			}
		}
		found = append(found, &Finding{
			Severity: Warning, Basis: Measured, Key: CauseKey{Func: loop}, Fault: Spinning{cost}, At: at,
			Culprits: append(culprits(guess, at), guessed(callers[:min(len(callers), 1)]...)...),
		})
	}
	return found, all.where(func(p *model.CPUPath) bool { return !taken[p] })
}

// spin returns the paths of one function that only poll, if the function does little else and never waits.
func (f *Facts) spin(all paths) paths {
	lines := map[model.Frame]bool{}
	var input float64
	for _, p := range all {
		// Handlers take locks and read the clock all the time, and under load one of them is always awake.
		if p.Use.IsPolling() && (!p.Serving || p.Use == frames.PollsChannel || p.Use == frames.Idles || p.Called == "runtime.Gosched") {
			lines[p.Frames[0]] = true
		}
		if p.Use == frames.PollsInput {
			input += float64(p.CPU)
		}
	}
	for _, p := range all {
		if p.Use == frames.PollsBetweenWork {
			delete(lines, p.Frames[0])
		}
	}
	// The test of what a poll gave is on the same line, and may take longer than the poll.
	polling := all.where(func(p *model.CPUPath) bool { return lines[p.Frames[0]] && (p.Use.IsPolling() || p.Called == "") })
	cost, lasts := f.costOf(polling)
	// On a starved process the samples begin late, and the counts vouch for the rest of the time.
	lasts = lasts || cost.Heaviest != nil && cost.Heaviest.Seen.Length() >= threshold.ShortestWatch && f.isAwake(cost.Heaviest)
	handsOver := all.where(func(p *model.CPUPath) bool { return p.Use == frames.HandsOver })
	switch total := all.cpu(); {
	case !lasts, polling.cpu() < threshold.SpinShare*total, handsOver.cpu() > threshold.SpinHandOvers*total:
		return nil
	case polling.cpu()-input < threshold.SpinShare*total && input < threshold.InputSpinShare*total && !f.readsGiveNothing():
		return nil
	}
	// In a loop that works until a deadline, the clock may cost more than the work.
	calls := all.where(func(p *model.CPUPath) bool {
		return p.Use == frames.Works && (p.Called != "" || p.Frames[0].Func != cost.Heaviest.Frames[0].Func)
	})
	if cost.Heaviest.Use == frames.PollsClock && calls.cpu() > threshold.SpinCalls*all.cpu() {
		return nil
	}
	// To take a lock costs more than much of the work that it guards.
	if cost.Heaviest.Use == frames.PollsVariable && slices.ContainsFunc(all, func(p *model.CPUPath) bool { return frames.Stores(p.Called) }) {
		return nil
	}
	awake := f.isAwake(cost.Heaviest)
	if sleeper := f.briefSleeper(); sleeper != nil && sleeper.Frames[0] == cost.Heaviest.Frames[0] {
		awake = true
	} else if cost.Heaviest.Serving {
		awake = awake && cost.Share >= threshold.HotShare
	}
	if !awake && cost.Cores < threshold.SpinCores {
		return nil
	}
	return polling
}

// isAwake reports whether a path's goroutine hardly ever waits. On a crowded machine it may still get little CPU time.
func (f *Facts) isAwake(p *model.CPUPath) bool {
	return f.Census.RunningShare(p.Frames[len(p.Frames)-1].Func) >= threshold.SpinRunning
}

// waste also returns the paths that it does not tell of.
func (f *Facts) waste(all paths) (found []*Finding, rest paths) {
	type place struct {
		function string
		use      frames.CPUUse
	}
	var order []place
	at := map[place]paths{}
	for _, p := range all {
		if key := (place{p.Frames[0].Func, p.Use}); p.Use.IsWaste() {
			if at[key] = append(at[key], p); len(at[key]) == 1 {
				order = append(order, key)
			}
		}
	}
	slices.SortStableFunc(order, func(a, b place) int { return cmp.Compare(at[b].cpu(), at[a].cpu()) })
	for _, key := range order {
		cost, lasts := f.costOf(at[key])
		if !lasts || cost.Share < threshold.WasteShare || cost.Cores < threshold.WasteCores && !f.isAwake(cost.Heaviest) {
			delete(at, key)
			continue
		}
		line := cost.Heaviest.Frames[0]
		found = append(found, &Finding{
			Severity: Warning, Basis: Measured, Key: CauseKey{Func: key.function, Object: string(key.use)}, Fault: Wasteful{cost},
			At: line, Culprits: culprits(cost.Heaviest.Library != "", line),
		})
	}
	return found, all.where(func(p *model.CPUPath) bool { return at[place{p.Frames[0].Func, p.Use}] == nil })
}

// hotFunctions names the innermost functions that have much of the CPU time.
func (f *Facts) hotFunctions(all paths) (found []*Finding) {
	for {
		names, under := all.byFunction()
		var best paths
		var function string
		for _, name := range names {
			// A callee has no more than its callers, and of equals it is named first.
			cost, lasts := f.costOf(under[name])
			hot := lasts && cost.Share >= threshold.HotShare && (cost.Cores >= threshold.HotCores || f.isAwake(cost.Heaviest))
			if hot && (best == nil || under[name].cpu() < best.cpu()) {
				best, function = under[name], name
			}
		}
		if best == nil {
			slices.Reverse(found)
			return found
		}
		cost, _ := f.costOf(best)
		at := best.lineIn(function)
		if !f.slowsRequests(function) {
			found = append(found, &Finding{Severity: Note, Basis: Measured, Key: CauseKey{Func: function}, Fault: Hot{cost}, At: at, Culprits: guessed(at)})
		}
		all = all.where(func(p *model.CPUPath) bool {
			return !slices.ContainsFunc(p.Frames, func(f model.Frame) bool { return f.Func == function })
		})
	}
}

// slowsRequests reports whether the finding about some slow requests blames a function.
func (f *Facts) slowsRequests(function string) bool {
	return slices.ContainsFunc(f.Slow, func(s *SlowGroup) bool {
		return !s.Minor && !f.isDoubtful(s) && slices.ContainsFunc(s.Cause().culprits(), func(c Culprit) bool { return c.Func == function })
	})
}

// sampledCPU reports whether the recording says where the CPU time went, or that there was hardly any.
func (f *Facts) sampledCPU() bool {
	return f.Samples.CPU > 0 || f.has(TwoReadings) && f.Counters.Lately(cpuOf) < threshold.HotCores
}
