package session

import (
	"runtime"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

var leaves = eventpipe.NewEvent[tick](eventpipe.NewProvider("Leaves"), "Leaf", eventpipe.Options{Stack: true})

// writeLeaves writes 2^depth events, each with a stack of its own.
func writeLeaves(s *Session, depth int) {
	if depth == 0 {
		leaves.Write(tick{})
		s.pipe.Flush()
		return
	}
	writeLeaves(s, depth-1)
	writeLeaves(s, depth-1)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestACursorPaysForTheStacksThatItRemembers(t *testing.T) {
	const depth, limit = 12, 32 << 20
	st := newStore(t, limit)
	s := start(t, st, Config{Filters: []pipe.Filter{{Name: "Leaves"}}})
	writeLeaves(s, depth)
	s.Stop(ReasonStopped)

	c := s.Read(t.Context(), event.ReadOptions{})
	before, stacks := liveHeap(), 0
	for r, err := range event.Records(c) {
		if err != nil {
			t.Fatal(err)
		}
		if r.Stack == nil || len(r.Stack.Frames) <= depth {
			continue
		}
		if stacks++; stacks%256 == 0 {
			held, charged := liveHeap()-before, st.Memory().Reading
			if held > charged+2*memory.Step || charged > limit/stackCacheShare {
				t.Fatalf("after %d stacks the cursor holds %d bytes, and is charged %d", stacks, held, charged)
			}
		}
	}
	if stacks != 1<<depth {
		t.Errorf("%d events had their stack, want %d", stacks, 1<<depth)
	}
	if c.Close(); st.Memory().Reading != 0 {
		t.Errorf("after Close, %d bytes are still charged", st.Memory().Reading)
	}
}

func TestACursorNamesOnlyTheStacksThatAreNeeded(t *testing.T) {
	const depth = 12
	st := newStore(t, 0)
	s := start(t, st, Config{Filters: []pipe.Filter{{Name: "Leaves"}}})
	before := s.Now().UnixNano()
	writeLeaves(s, depth)
	s.Stop(ReasonStopped)

	asked := 0
	for name, c := range map[string]struct {
		options        event.ReadOptions
		events, stacks int
	}{
		"none":         {event.ReadOptions{NeedsStack: event.NoStacks}, 1 << depth, 0},
		"the first":    {event.ReadOptions{NeedsStack: func(*event.Record) bool { asked++; return asked == 1 }}, 1 << depth, 1},
		"out of range": {event.ReadOptions{Range: event.Range{To: before}}, 0, 0},
	} {
		var events, stacks int
		var charged int64
		_, err := event.Scan(t.Context(), s.Source(), c.options, func(r *event.Record) {
			if charged = max(charged, st.Memory().Reading); r.Schema.IsEvent() {
				events++
			}
			if r.Stack != nil {
				stacks++
			}
		})
		if err != nil || events != c.events || stacks != c.stacks || charged > 0 {
			t.Errorf("%s: %d events, %d stacks, %d bytes charged, %v", name, events, stacks, charged, err)
		}
	}
}
