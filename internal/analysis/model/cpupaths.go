package model

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// CPUPaths adds CPU samples up by the user's part of their stacks, and by what that called.
type CPUPaths struct {
	Paths []*CPUPath // in the order of their first sample
	// Unplaced has, by their use, the samples with no frame of the user's: the scheduler's, and those of very deep stacks.
	Unplaced map[frames.CPUUse]*CPUPath

	// Ours is diagpipe's own time, most of which the question itself costs.
	Ours int64

	byKey map[uint64]*CPUPath
}

// CPUPath is the samples that have the same lines of the user's, and the same callee.
type CPUPath struct {
	Frames []Frame // the user's, innermost first
	// Called is what the first of them called, or "" if it ran itself. Use is what for.
	Called string
	Use    frames.CPUUse
	// Library is the third party's, if any, through which it came to that.
	Library string
	Serving bool // it is in a handler
	// Route is the one that it serves, or "" if it serves none or several.
	Route  string
	routed bool

	CPU     int64
	Samples int
	Seen    Interval // from its first sample to its last
}

var pathSeed = maphash.MakeSeed()

func (c *CPUPaths) add(room *room, program frames.Program, r *event.Record) {
	if r.Schema.Measure != event.MeasureCPU || r.Stack == nil {
		return
	}
	stack := r.Stack.Frames
	if program.IsOurWork(stack) || isRecording(program, stack) {
		c.Ours += max(r.Weight(), 0)
		return
	}
	user := program.UserFrames(stack)
	if len(user) == 0 {
		use := frames.UseOf(stack)
		if c.Unplaced[use] != nil || put(room, &c.Unplaced, use, &CPUPath{Use: use}) {
			c.Unplaced[use].count(r)
		}
		return
	}
	called := stack[:max(slices.Index(stack, user[0]), 0)]
	if len(called) > 0 && frames.Is(called[len(called)-1].Func, frames.Preemption) {
		called = nil
	}
	found := CPUPath{Use: frames.UseOf(called)}
	if len(called) > 0 {
		found.Called = called[len(called)-1].Func
	}
	switch loop := r.Label(event.LoopLabel); {
	case loop == event.IdleLoop && found.Use == frames.Works:
		found.Use = frames.Idles
	case loop == event.WorkingLoop && found.Use.IsPolling():
		found.Use = frames.PollsBetweenWork
	}
	var key maphash.Hash
	key.SetSeed(pathSeed)
	for _, f := range user {
		maphash.WriteComparable(&key, f)
	}
	maphash.WriteComparable(&key, [2]string{found.Called, string(found.Use)})
	p := c.byKey[key.Sum64()]
	if p == nil {
		if i := slices.IndexFunc(called, func(f event.Frame) bool { return program.Owner(f) == frames.ThirdParty }); i >= 0 {
			found.Library = program.LibraryOf(called[i]).Name
		}
		found.Serving = frames.TraitsOf(stack).Has(frames.Handler)
		if p = allocate(room, found, len(user)*sizeOf[Frame]()); p == nil || !put(room, &c.byKey, key.Sum64(), p) {
			return
		}
		for _, f := range user {
			p.Frames = append(p.Frames, words.FrameOf(f))
		}
		push(room, &c.Paths, p)
	}
	// A request that began before the recording has no label.
	switch route := r.Label(event.RouteLabel); {
	case route == "":
	case !p.routed && room.take(len(route)):
		p.Route, p.routed = route, true
	case route != p.Route:
		p.Route = ""
	}
	p.count(r)
}

func (p *CPUPath) count(r *event.Record) {
	p.CPU, p.Samples = p.CPU+max(r.Weight(), 0), p.Samples+1
	p.Seen = Interval{min(cmp.Or(p.Seen.From, r.Time), r.Time), max(p.Seen.To, r.Time)}
}

// Yielder returns the path of a goroutine that was counted in runtime.Gosched, or nil.
func (c *Census) Yielder() *CPUPath { return c.yielder }

// noteYielder takes each stack that was counted. Those of goroutines that run share one group, which keeps only the first.
func (c *Census) noteYielder(stack []event.Frame) {
	if c.yielder == nil && slices.ContainsFunc(stack, func(f event.Frame) bool { return f.Func == "runtime.Gosched" }) {
		c.yielder = c.stacks.describe(stack).pathOf("runtime.Gosched")
	}
}

// Sleeper returns the path of the sleep that makes up most of the waits in the trace, and
// how often it ends in a second. It returns nil if there is none.
func (c *Census) Sleeper() (_ *CPUPath, perSecond float64) {
	var waits int64
	for _, g := range c.byKey {
		waits += g.Left
	}
	for _, g := range c.byKey {
		if g.State == frames.Sleep && g.Left > waits/2 && g.Stack.IsUsers() && c.Watched.Length() > 0 {
			return g.Stack.pathOf("time.Sleep"), float64(g.Left) / float64(max(g.seen.Last(), 1)) / c.Watched.Length().Seconds()
		}
	}
	return nil, 0
}

func (s *Stack) pathOf(called string) *CPUPath {
	p := &CPUPath{Called: called, Use: frames.Yields, Serving: s.Has(frames.Handler)}
	for _, f := range s.program.UserFrames(s.recorded) {
		p.Frames = append(p.Frames, words.FrameOf(f))
	}
	if len(p.Frames) == 0 {
		return nil
	}
	return p
}

// RunningShare returns in what share of the counts a goroutine that was started on a function
// was not waiting. It is 0 if there were no counts.
func (c *Census) RunningShare(entry string) float64 {
	return c.shareOfCounts(func(g *Group) bool {
		return g.Entry.Func == entry && (g.State == frames.Running || g.State == frames.Syscall)
	})
}

// shareOfCounts returns the share of the counts that found a member of some groups.
func (c *Census) shareOfCounts(wanted func(*Group) bool) float64 {
	if len(c.times) == 0 {
		return 0
	}
	found := map[int64]bool{}
	for _, g := range c.byKey {
		if wanted(g) {
			for _, p := range g.seen {
				found[p.At] = true
			}
		}
	}
	return float64(len(found)) / float64(len(c.times))
}
