package goroutines

import (
	"context"
	"errors"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// histories follows each goroutine through the execution trace.
type histories struct {
	*tallies
	parser  gotrace.Parser
	byID    map[uint64]history
	most    int // the most entries that byID has had
	byPlace map[place]*tally

	// The last unbroken stretch of the trace.
	generation uint64
	from, to   int64
	// ends has the end of each generation, if the trace stands in for counts.
	ends     []int64
	counting bool
	problem  error
}

// history is where one goroutine is, and since when.
type history struct {
	place
	starter gotrace.StackID
	since   int64
	// home is the first wait for a channel or a timer that it was seen to leave.
	home *tally
}

type place struct {
	stack gotrace.StackID
	state frames.State
}

const historyBytes = 96

// follow reads the execution trace of a recording, if it has one.
func (c *Counts) follow(ctx context.Context, src event.Source, span event.Range) (*histories, error) {
	h := &histories{tallies: &c.tallies, byID: map[uint64]history{}, byPlace: map[place]*tally{}, counting: len(c.times) == 0}
	account := memory.NewAccount(c.meter.Account, 0)
	defer account.Close()
	h.parser.Memory = account
	pieces := gotrace.Assembler{Memory: account}
	_, err := event.Scan(ctx, src, event.ReadOptions{Bulk: true, Range: span, NeedsStack: event.NoStacks}, func(r *event.Record) {
		g := pieces.Add(r)
		if g == nil {
			return
		}
		defer account.Release(int64(len(g.Data)))
		if !h.meter.Refused && g.To >= span.From && (span.To == 0 || g.From < span.To) {
			h.read(g)
		}
	})
	if pieces.Refused > 0 {
		h.problem = errors.New("the memory limit had no room for some of the execution trace")
	}
	h.finish()
	return h, err
}

func (h *histories) read(g *gotrace.Generation) {
	if h.to == 0 || g.Number != h.generation+1 {
		clear(h.byID) // anything may have moved in the gap
		h.from = g.From
	}
	h.generation, h.to = g.Number, g.To
	if err := h.parser.Parse(g, h.step); err != nil || h.meter.Refused {
		h.problem, h.to = err, 0
		clear(h.byID)
		return
	}
	if h.counting {
		h.ends = append(h.ends, g.To)
		for _, one := range h.byID {
			if group := h.groupOf(one.place); group != nil {
				h.count(group, g.To, 1)
			}
		}
	}
}

func (h *histories) step(s *gotrace.Step) {
	if s.Op != gotrace.Change && s.Op != gotrace.Status && s.Op != gotrace.Create {
		return
	}
	one, known := h.byID[s.G]
	if !known && len(h.byID) == h.most {
		if !h.charge(historyBytes) {
			return
		}
		h.most++
	}
	switch {
	case s.Op == gotrace.Create:
		one = history{place: place{s.Stack, s.State}, starter: s.ByStack, since: s.Time}
	case s.Op == gotrace.Status && known && (one.stack != 0 || s.Stack == 0):
		return
	case s.Op == gotrace.Status && known:
		one.place = place{s.Stack, s.State}
	case s.Op == gotrace.Status:
		one = history{place: place{s.Stack, s.State}, since: h.from}
	default:
		if group := h.groupOf(one.place); group != nil && group.state != frames.Running {
			group.left, group.lastLeft = group.left+1, s.Time
			if one.home == nil && (group.state == frames.Receive || group.state == frames.Select || group.state == frames.Sleep) {
				one.home = group
			}
		}
		if one.state, one.since = s.State, s.Time; s.Stack != 0 {
			one.stack = s.Stack
		}
		if one.home != nil && s.State.Blocked() && h.groupOf(one.place) == one.home {
			one.home.returned++
		}
	}
	if s.State == frames.Gone {
		delete(h.byID, s.G)
	} else {
		h.byID[s.G] = one
	}
}

func (h *histories) groupOf(p place) *tally {
	if p.stack == 0 {
		return nil
	}
	group, ok := h.byPlace[p]
	if !ok {
		stack, state := h.parser.Stacks[p.stack].Frames, p.state
		if state.Blocked() {
			state = frames.WaitOf(stack) // as a count would name it
		}
		group = h.of(stack, state)
		h.byPlace[p] = group
	}
	return group
}

// watched returns how long the trace saw every goroutine, or 0.
func (h *histories) watched() time.Duration { return time.Duration(max(h.to-h.from, 0)) }

// finish tells each group about its members at the end of the trace.
func (h *histories) finish() {
	for _, one := range h.byID {
		group := h.groupOf(one.place)
		if group == nil {
			continue
		}
		if one.starter != 0 {
			if group.starters == nil {
				group.starters = map[event.Frame]int{}
			}
			group.starters[h.program.Place(h.parser.Stacks[one.starter].Frames)]++
		}
		if waited := time.Duration(h.to - one.since); group.state != frames.Running {
			if group.longest = max(group.longest, waited); waited >= min(h.watched()/2, longEnough) {
				group.unmoved++
			}
		}
	}
}
