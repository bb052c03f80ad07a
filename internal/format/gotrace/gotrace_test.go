package gotrace

import (
	"bytes"
	"context"
	"runtime/trace"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// record returns the generations of a real trace, in which a goroutine waits for a mutex.
func record(t testing.TB) []*Generation {
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: time.Minute})
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	defer recorder.Stop()
	var mu sync.Mutex
	var wg sync.WaitGroup
	mu.Lock()
	wg.Go(func() {
		mu.Lock()
		defer mu.Unlock()
		trace.Log(context.Background(), "got", "it")
	})
	for blocked := false; !blocked; {
		var split Splitter
		if _, err := recorder.WriteTo(&split); err != nil {
			t.Fatal(err)
		}
		_ = new(Parser).Parse(split.Found[len(split.Found)-1].Copy(), func(s *Step) { blocked = blocked || s.State == Mutex })
	}
	mu.Unlock()
	wg.Wait()
	var split Splitter
	if _, err := recorder.WriteTo(&split); err != nil {
		t.Fatal(err)
	}
	return copies(split.Found)
}

func TestGenerationsParseByThemselves(t *testing.T) {
	start := time.Now().UnixNano()
	generations := record(t)
	end := time.Now().UnixNano()
	var p Parser
	var waiter, logger uint64
	unlocked := false
	for _, g := range generations {
		err := p.Parse(g, func(s *Step) {
			if slack := int64(50 * time.Millisecond); s.Time < start-slack || s.Time > end+slack {
				t.Fatalf("a step at %d lies outside %d..%d", s.Time, start, end)
			}
			switch {
			case s.State == Mutex:
				waiter = s.G
			case s.Op == Change && s.G == waiter && s.By != 0:
				unlocked = unlocked || p.Stacks[s.ByStack].Frames[0].Func == "sync.(*Mutex).Unlock"
			case s.Op == Log && s.Category == "got":
				logger = s.G
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if waiter == 0 || waiter != logger || !unlocked {
		t.Errorf("goroutine %d waited, %d logged, and it was unlocked: %v", waiter, logger, unlocked)
	}
}

func TestPiecesRoundTrip(t *testing.T) {
	g := &Generation{Number: 7, From: 1, To: 2, Data: bytes.Repeat([]byte("0123456"), 10000)}
	for _, missing := range []int{-1, 0, 2, 4} {
		var a Assembler
		var got *Generation
		n := 0
		g.Pieces(func(r *event.Record) bool {
			if len(r.Payload) > event.MaxPayload {
				t.Errorf("a piece of %d bytes", len(r.Payload))
			}
			if n++; n-1 != missing {
				got = a.Add(r)
			}
			return true
		})
		if whole := got != nil && got.Number == 7 && got.From == 1 && got.To == 2 && bytes.Equal(got.Data, g.Data); whole != (missing < 0) {
			t.Errorf("without piece %d of %d: whole is %v", missing, n, whole)
		}
	}
}

func TestAGenerationsRoomIsUsedAgainIfItFits(t *testing.T) {
	var a Assembler
	var before *byte
	for i, c := range []struct {
		size   int
		reuses bool
	}{{8000, false}, {8500, true}, {6000, true}, {20000, false}, {100, false}} {
		g := &Generation{Number: uint64(i), Data: bytes.Repeat([]byte{byte(i)}, c.size)}
		var got *Generation
		g.Pieces(func(r *event.Record) bool {
			got = a.Add(r)
			return true
		})
		if reuses := &got.Data[0] == before; !bytes.Equal(got.Data, g.Data) || reuses != c.reuses {
			t.Errorf("%d bytes came as %d; in the room of the last: %v", c.size, len(got.Data), reuses)
		}
		before = &got.Data[0]
		a.Reuse(got)
	}
}

func TestUnknownVersions(t *testing.T) {
	for _, header := range []string{"go 1.99 trace\x00\x00\x00", "go 1.21 trace\x00\x00\x00", "", "not a trace at all"} {
		if err := CheckVersion([]byte(header)); err == nil || !strings.Contains(err.Error(), "cannot read") {
			t.Errorf("%q: %v", header, err)
		}
	}
}

func FuzzGeneration(f *testing.F) {
	for _, g := range record(f) {
		f.Add(g.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var p Parser
		_ = p.Parse(&Generation{Data: data}, func(s *Step) {
			if int(max(s.Stack, s.ByStack)) >= len(p.Stacks) {
				t.Errorf("step %+v has no stack", s)
			}
		})
		split := Splitter{header: data[:min(len(data), HeaderSize)]}
		_, _ = split.Write(data[len(split.header):])
		if g := new(Assembler).Add(&event.Record{Schema: PieceSchema, Payload: data}); g != nil && len(g.Data) <= HeaderSize {
			t.Errorf("a generation of %d bytes", len(g.Data))
		}
		event.ReadInFlight(&event.Record{Schema: event.InFlightSchema, Payload: data})
	})
}

func copies(found []Found) (generations []*Generation) {
	for i := range found {
		generations = append(generations, found[i].Copy())
	}
	return generations
}
