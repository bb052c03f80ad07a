package rt

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
)

//go:noinline
func waitAtDepth(depth int, arrived *sync.WaitGroup, leave <-chan bool) {
	if depth > 0 {
		waitAtDepth(depth-1, arrived, leave)
		return
	}
	arrived.Done()
	<-leave
}

func TestGoroutineProfileHasLabelsAndDeepStacks(t *testing.T) {
	var profile GoroutineProfile
	var arrived, all sync.WaitGroup
	leave := make(chan bool)
	defer all.Wait()
	defer close(leave)

	want := []event.Label{{Key: "a", Value: "\"\n\n"}, {Key: "pool", Value: "test"}}
	started := 0
	for _, more := range []int{3, 1000} { // the second outgrows the buffers
		started += more
		arrived.Add(more)
		pprof.Do(t.Context(), pprof.Labels("pool", "test", "a", "\"\n\n"), func(context.Context) {
			for range more {
				all.Go(func() { waitAtDepth(60, &arrived, leave) })
			}
		})
		arrived.Wait()
		found := 0
		err := profile.Take(func(stack []uintptr, labels []event.Label, count int) {
			if slices.Equal(labels, want) && len(stack) > 60 {
				found += count
			}
		})
		if err != nil || found != started {
			t.Errorf("found %d goroutines of %d: %v", found, started, err)
		}
	}
}
