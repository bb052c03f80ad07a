package activity

import (
	"context"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// stuck runs requests that stay in flight until the test ends.
type stuck struct {
	t                *testing.T
	entered, running sync.WaitGroup
}

func newStuck(t *testing.T) *stuck {
	s := &stuck{t: t}
	t.Cleanup(Watch(Requests))
	t.Cleanup(s.running.Wait)
	return s
}

//go:noinline
func (s *stuck) here(context.Context) {
	s.entered.Done()
	<-s.t.Context().Done()
}

// parked waits until every handler is blocked. One that has only entered has another stack
// than the rest, and the portable build then cannot tell which is whose.
func (s *stuck) parked() {
	s.entered.Wait()
	moving := func(g string) bool {
		return strings.Contains(g, "(*stuck).here") && !strings.Contains(g, "[chan receive")
	}
	for {
		var dump strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&dump, 2)
		if !slices.ContainsFunc(strings.Split(dump.String(), "\n\n"), moving) {
			return
		}
	}
}

//go:noinline
func (s *stuck) there(ctx context.Context) { s.here(ctx) }

func (s *stuck) deep(ctx context.Context, depth int) {
	if depth == 0 {
		s.there(ctx)
	} else {
		s.deep(ctx, depth-1)
	}
}

func (s *stuck) serve(route string, nested bool, handler func(context.Context)) *Activity {
	a := new(Activity)
	s.entered.Add(1)
	s.running.Go(func() {
		if pcs := make([]uintptr, 32); !nested {
			n, _ := rt.Callers(pcs)
			a.KeepStack(pcs[:n])
		}
		a.Begin(context.Background(), &Name{Kind: Request, Route: route, Nested: nested})
		defer a.End(false)
		if nested {
			a.Run(func() { handler(a) })
		} else {
			handler(a)
		}
	})
	return a
}

// helped has a helper on either side of it in the profile, each with its labels.
func (s *stuck) helped(ctx context.Context) {
	for range 2 {
		s.entered.Add(1)
		go s.here(ctx)
	}
	defer begin(ctx, Span, "Shop/Wait").End(false)
	s.there(ctx)
}

func isThere(stack *event.Stack) bool {
	return stack != nil && slices.ContainsFunc(stack.Frames, func(f event.Frame) bool {
		return strings.HasSuffix(f.Func, "(*stuck).there") && strings.HasSuffix(f.File, "stacks_test.go") && f.Line > 0
	})
}

func TestStacksOfRequestsInFlight(t *testing.T) {
	for name, ids := range map[string]bool{"ids hidden": false, "ids shown": true} {
		t.Run(name, func(t *testing.T) {
			if ids {
				labelling(t)
			}
			s := newStuck(t)
			want := map[string]*Activity{
				"with helpers":     s.serve("/a", true, s.helped),
				"in its own label": s.serve("/b", true, func(ctx context.Context) { pprof.Do(ctx, pprof.Labels("k", "v"), s.there) }),
			}
			if ids || rt.Fast {
				want["declared"] = s.serve("Job", false, s.helped)
				want["running a job"] = s.serve("/e", true, func(ctx context.Context) {
					defer begin(ctx, Request, "Job").End(false)
					s.there(ctx)
				})
				want["too deep"] = s.serve("/c", true, func(ctx context.Context) { s.deep(ctx, 300) })
			}
			other := s.serve("/d", true, s.here)
			s.parked()
			stacks, err := StacksOf(nil)
			if err != nil || stacks[other.id] == nil || isThere(stacks[other.id]) {
				t.Errorf("got %+v, %v", stacks[other.id], err)
			}
			for name, a := range want {
				if !isThere(stacks[a.id]) {
					t.Errorf("%s: %+v", name, stacks[a.id])
				}
			}
		})
	}
}

func TestHandlersThatCannotBeToldApartGetNoStack(t *testing.T) {
	s := newStuck(t)
	for _, place := range []func(context.Context){s.here, s.there} {
		s.serve("/a", true, func(ctx context.Context) { pprof.Do(ctx, pprof.Labels("k", "v"), place) })
	}
	s.parked()
	if stacks, err := StacksOf(nil); len(stacks) != 0 || err != nil {
		t.Errorf("got %v, %v", stacks, err)
	}
}

func TestACrowdInFlightIsFoundWithinItsAccount(t *testing.T) {
	const crowd = 4000 // the race detector allows about twice as many
	s := newStuck(t)
	for range crowd {
		s.serve("/a", true, s.there)
	}
	s.parked()
	if stacks, err := StacksOf(memory.NewAccount(nil, 100<<10)); len(stacks) != 0 || fault.KindOf(err) != fault.Limit {
		t.Errorf("with no room: %d stacks, %v", len(stacks), err)
	}

	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	stacks, err := StacksOf(memory.NewAccount(nil, 4<<20))
	if each := (allocated() - before) / crowd; rt.Fast && each > 600 {
		t.Errorf("each request took %d bytes", each)
	}
	oldest, total := Oldest(Request, 1)
	if err != nil || len(stacks) != crowd || total != crowd || !isThere(stacks[oldest[0].ID]) {
		t.Errorf("%d stacks of %d requests, %v", len(stacks), total, err)
	}
}

func TestAWorkerLosesTheRouteOfTheRequestThatStartedIt(t *testing.T) {
	if rt.Fast {
		defer Watch(Routes)()
	} else {
		labelling(t)
	}
	s := newStuck(t)
	var request *Activity
	pprof.Do(t.Context(), pprof.Labels("tenant", "a"), func(ctx context.Context) {
		request = begin(ctx, Request, "/health")
		s.entered.Add(1)
		s.running.Go(func() { s.here(ctx) })
		request.End(false)
	})
	s.parked()
	checked := false
	_ = new(rt.GoroutineProfile).Take(func(_ []uintptr, labels []event.Label, _ int) {
		if rt.LabelOwner(labels) != request.id {
			return
		}
		checked = true
		tenant, route := event.Label{Key: "tenant", Value: "a"}, event.Label{Key: "route", Value: "/health"}
		if got, id := Attribute(nil, labels, request.start); id != request.id || !slices.Equal(got, []event.Label{route, tenant}) {
			t.Errorf("during the request: %v, %d", got, id)
		}
		if got, id := Attribute(nil, labels, rt.Now()+1); id != 0 || !slices.Equal(got, []event.Label{tenant}) {
			t.Errorf("after it: %v, %d", got, id)
		}
	})
	if !checked {
		t.Error("no goroutine has the request's labels")
	}
}
