package model

import (
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Which passes are the slowest is known only after they have ended. So while they are inferred the
// trace keeps all of its latest stretch, and this file thins out what has become older than that.

const (
	// latestSegments is how many the latest stretch has at least: 6 MiB, and a second of a busy process.
	latestSegments = 1 << 18
	// mostSegments is how many are kept for the slowest passes before other goroutines' brief ones are given up.
	mostSegments = 1 << 20
)

// thinning is the state of that.
type thinning struct {
	thins       bool
	declared    Intervals // the windows of the declared requests
	added, kept int       // segments since the last thinning, and after it
	thinnedAt   int64
	// briefest is the shortest segment that is kept of one goroutine for the sake of another's pass.
	briefest time.Duration
}

// keepFrom has the trace keep every history from a time on.
func (t *trace) keepFrom(from int64) {
	t.windows = Merge(append(slices.Clone(t.declared), Interval{from, math.MaxInt64}))
}

// thinIfDue does work in proportion to what has been added since it last did any.
func (t *trace) thinIfDue() {
	if !t.thins || t.added < max(latestSegments, t.kept/2) {
		return
	}
	t.inference.settle()
	t.inference.decideAllBut(0) // only what is counted keeps its history
	if t.thin(t.thinnedAt); t.kept > mostSegments {
		t.keepLess()
	}
	t.thinnedAt = t.Now
}

// thinForRoom reports whether it gave anything back.
func (t *trace) thinForRoom() bool {
	const worthThinning = 1024
	before := t.room.meter.Used
	if t.thins && t.added >= max(worthThinning, t.kept/8) {
		t.thin(t.inference.settled)
	}
	for t.thins && t.room.meter.Used > before-before/4 && t.keepLess() {
		t.thin(t.inference.settled)
	}
	return t.room.meter.Used < before
}

// keepLess reports whether it could raise briefest.
func (t *trace) keepLess() bool {
	const least, most = 100 * time.Microsecond, 10 * time.Millisecond
	was := t.briefest
	t.briefest = min(max(10*was, least), most)
	return t.briefest > was
}

// yieldRoom is thinForRoom for the sake of the model's other tables.
func (t *trace) yieldRoom() bool {
	held := t.room.meter.Account.Held()
	if t.room.meter.Trim(); t.room.meter.Account.Held() == held && t.thinForRoom() {
		t.room.meter.Trim()
	}
	return t.room.meter.Account.Held() < held
}

// thinningBudget keeps the histories from taking the room of the next generation.
type thinningBudget struct {
	*memory.Account
	trace *trace
}

func (b thinningBudget) Reserve(bytes int64) bool {
	for !b.Account.Reserve(bytes) {
		if !b.trace.thins || !b.trace.yieldRoom() {
			return false
		}
	}
	return true
}

// thin drops the history before a time that no request is likely to need.
func (t *trace) thin(before int64) {
	var slowest []Interval
	own := map[uint64]Intervals{}
	for _, r := range t.inference.model.inferredCandidates() {
		if in := r.Interval(); !r.Stream {
			in = Interval{in.From - clockSlack, in.To + clockSlack}
			slowest, own[r.Pass.goroutine] = append(slowest, in), append(own[r.Pass.goroutine], in)
		}
	}
	for _, g := range t.Goroutines {
		if r, h := g.Data.runner, g.Data.history; r != nil && h != nil && r.isAtWork() && len(h.segments)-h.find(r.from) < maxSteps {
			own[g.ID] = append(own[g.ID], Interval{r.from, math.MaxInt64})
		}
	}
	t.keepFrom(before)
	t.added, t.kept = 0, 0
	passes := Merge(slowest)
	for id, g := range t.goroutines {
		mine := Merge(own[id])
		needed := func(in Interval) bool {
			return t.windows.touch(in.From, in.To) || mine.touch(in.From, in.To) || in.Length() >= t.briefest && passes.touch(in.From, in.To)
		}
		t.thinSegments(g, needed)
		t.thinMarks(g, needed)
		if t.kept += len(g.segments); len(g.segments) == 1 && g.segments[0].state() == frames.Gone && len(g.marks)+len(g.early) == 0 {
			t.forget(g)
		}
	}
}

// thinSegments leaves an unknown segment in place of those that it drops. The last always stays.
func (t *trace) thinSegments(g *goroutine, needed func(Interval) bool) {
	kept := g.segments[:0]
	for i, s := range g.segments {
		switch {
		case i == len(g.segments)-1 || needed(Interval{s.start, g.end(i)}):
			kept = append(kept, s)
		case len(kept) > 0 && kept[len(kept)-1].state() != frames.Unknown:
			kept = append(kept, segment{start: s.start})
		}
	}
	clear(g.segments[len(kept):])
	if g.segments = kept; cap(kept) > 2*len(kept) {
		t.room.giveBack((cap(kept) - len(kept)) * sizeOf[segment]())
		g.segments = append(make([]segment, 0, len(kept)), kept...)
	}
}

func (t *trace) thinMarks(g *goroutine, needed func(Interval) bool) {
	if g.worked == noWork {
		return
	}
	needless := func(k *mark) bool {
		if needed(k.Interval) {
			return false
		}
		if !k.inferred {
			remove(t.room, t.marks, k.ID)
			t.room.giveBack(len(k.Name))
		}
		t.room.giveBack(sizeOf[mark]())
		return true
	}
	g.marks, g.early, g.passes = slices.DeleteFunc(g.marks, needless), slices.DeleteFunc(g.early, needless), slices.DeleteFunc(g.passes, needless)
}

// endInference has the trace go on for the declared requests alone.
func (t *trace) endInference() {
	if t.thins {
		t.thin(t.Now + 1)
	}
	if n := t.inference; n != nil {
		n.model.room.makeRoom, t.stacks.room.makeRoom = nil, nil
		discard(t.room, &n.log)
		discard(t.room, &n.doubtful)
		t.room.meter.Trim()
	}
	t.windows, t.inference, t.thins = t.declared, nil, false
}
