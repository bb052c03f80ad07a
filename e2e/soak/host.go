//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type entry struct {
	N    int64
	Text string
}

var (
	provider  = eventpipe.NewProvider("Soak")
	plain     = eventpipe.NewEvent[entry](provider, "Plain", eventpipe.Options{})
	withStack = eventpipe.NewEvent[entry](provider, "WithStack", eventpipe.Options{Stack: true})
	working   = eventpipe.NewActivity[entry](eventpipe.NewProvider("Work"), "Job", eventpipe.Options{})

	// written counts every event of the Soak provider.
	written atomic.Uint64
	padding = strings.Repeat("x", 20_000)
	shared  sync.Mutex
)

func write(e *eventpipe.Event[entry], count, size int) {
	for i := range count {
		e.Write(entry{int64(i), padding[:size]})
	}
	written.Add(uint64(count))
}

func serveWork(w http.ResponseWriter, r *http.Request) {
	ctx, span := working.Start(r.Context(), entry{})
	defer span.End()
	slog.DebugContext(ctx, "working", "path", r.URL.Path)
	shared.Lock()
	defer shared.Unlock()
	time.Sleep(200 * time.Microsecond)
	w.WriteHeader(http.StatusNoContent)
}

// always makes a chore of what cannot fail, short of a crash.
func always(pause time.Duration, do func(turn int)) chore {
	return chore{pause, func(turn int) error {
		do(turn)
		return nil
	}}
}

// hostChores are what the program itself does.
func hostChores(c client) map[string]chore {
	request := chore{2 * time.Millisecond, func(int) error { return c.call("GET", "/work", nil) }}
	return map[string]chore{
		"bursts of 1,000 events":   always(2*time.Millisecond, func(int) { write(plain, 1000, 8) }),
		"bursts with stacks":       always(2*time.Millisecond, func(int) { write(withStack, 100, 8) }),
		"events of any size":       always(time.Millisecond, func(turn int) { write(plain, 1, turn*997%len(padding)) }),
		"requests, first client":   request,
		"requests, second client":  request,
		"forced collections":       always(200*time.Millisecond, func(int) { runtime.GC() }),
		"changes of GOMAXPROCS":    always(300*time.Millisecond, func(turn int) { runtime.GOMAXPROCS(1 + turn*5%8) }),
		"threads started and left": always(5*time.Millisecond, func(int) { onDoomedThread(func() { write(withStack, 100, 8) }) }),
		"calls to C and back":      always(10*time.Millisecond, func(turn int) { callC(turn%2 == 0) }),
		"child processes":          {50 * time.Millisecond, runChild},
		"the host's own profiles":  always(2*time.Second, profileItself),
		"hangs":                    always(time.Second, hang),
	}
}

// hang keeps jobs behind a lock, whose holder sends to a channel that nobody reads for a while.
// So questions and the black box read waits as they form, last and end.
func hang(int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	results := make(chan int)
	const jobs = 50
	for i := range jobs {
		wg.Go(func() {
			_, job := diag.StartJob(context.Background(), "Hang")
			defer job.End()
			mu.Lock()
			defer mu.Unlock()
			results <- i
		})
	}
	time.Sleep(5 * time.Second)
	for range jobs {
		<-results
	}
	wg.Wait()
}

// onDoomedThread runs fn on a thread that ends with it.
func onDoomedThread(fn func()) {
	var wg sync.WaitGroup
	wg.Go(func() {
		runtime.LockOSThread()
		fn()
	})
	wg.Wait()
}

// runChild checks that a child inherits no signal, blocked signal or priority of ours.
func runChild(int) error {
	out, err := exec.Command("cat", "/proc/self/stat").Output()
	if err != nil {
		return err
	}
	const blocked, policy = 31, 40 // fields of proc_pid_stat(5), from 0
	if fields := strings.Fields(string(out)); fields[blocked] != "0" || fields[policy] != "0" {
		return fmt.Errorf("a child has the signal mask %s and the policy %s", fields[blocked], fields[policy])
	}
	return nil
}

// profileItself competes for the runtime's profiler and tracer. It may lose.
func profileItself(int) {
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	if trace.Start(io.Discard) == nil {
		defer trace.Stop()
	}
	time.Sleep(300 * time.Millisecond)
}
