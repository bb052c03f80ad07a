package pprofcompat

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime/trace"
	"strings"
	"sync"
	"testing"
	"time"

	tracefile "golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// startTraceTest keeps the trace busy, and checks that the test leaves it off and
// its memory free.
func startTraceTest(t *testing.T, limit int64) *memory.Account {
	if trace.IsEnabled() {
		t.Skip("the test itself is being traced")
	}
	leaktest.Check(t)
	account := memory.NewAccount(nil, limit)
	var logger sync.WaitGroup
	logger.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(time.Millisecond) {
			trace.Log(ctx, "test", strings.Repeat("x", 500))
		}
	})
	t.Cleanup(func() {
		logger.Wait()
		if trace.IsEnabled() || account.Held() != 0 {
			t.Errorf("tracing is on: %v; %d bytes are still reserved", trace.IsEnabled(), account.Held())
		}
	})
	return account
}

// wantTrace checks that data parses to its end and covers at least d.
func wantTrace(t *testing.T, data io.Reader, d time.Duration) {
	t.Helper()
	r, err := tracefile.NewReader(data)
	var first, last tracefile.Time
	for err == nil {
		var e tracefile.Event
		if e, err = r.ReadEvent(); err == nil {
			if last = e.Time(); first == 0 {
				first = last
			}
		}
	}
	if !errors.Is(err, io.EOF) || last.Sub(first) < d*9/10 {
		t.Errorf("the trace covers %v of %v, and ends in: %v", last.Sub(first), d, err)
	}
}

// pingcap/tidb#30890: callers must not fight over the runtime's one tracer.
func TestOverlappingTraces(t *testing.T) {
	account := startTraceTest(t, 1<<30)
	var callers sync.WaitGroup
	for _, c := range []struct{ after, length time.Duration }{
		{0, 300}, {0, 100}, {100, 1300}, {200, 50}, {1200, 200},
	} {
		callers.Go(func() {
			time.Sleep(c.after * time.Millisecond)
			var data bytes.Buffer
			if err := WriteTrace(t.Context(), &data, c.length*time.Millisecond, account); err != nil {
				t.Error(err)
			}
			wantTrace(t, &data, c.length*time.Millisecond)
		})
	}
	callers.Wait()
}

// stalledWriter takes nothing until it is let go.
type stalledWriter struct {
	once           sync.Once
	stalled, letGo chan bool
}

func (w *stalledWriter) Write(p []byte) (int, error) {
	w.once.Do(func() { close(w.stalled) })
	<-w.letGo
	return len(p), nil
}

// dotnet/coreclr#25095: a blocked trace write must not hold up the runtime.
func TestStalledClientHoldsNothingUp(t *testing.T) {
	account := startTraceTest(t, 16<<10)
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	client := &stalledWriter{stalled: make(chan bool), letGo: make(chan bool)}
	result := make(chan error)
	go func() { result <- WriteTrace(t.Context(), client, time.Second, account) }()
	<-client.stalled
	for range 100 {
		trace.Log(t.Context(), "test", strings.Repeat("x", 1000))
	}

	var window bytes.Buffer
	if _, err := recorder.WriteTo(&window); err != nil {
		t.Error(err)
	}
	wantTrace(t, &window, 0)
	recorder.Stop()
	for deadline := time.Now().Add(20 * time.Second); trace.IsEnabled(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("the trace outlived its time")
			break
		}
	}
	close(client.letGo)
	if err := <-result; fault.KindOf(err) != fault.Limit {
		t.Errorf("the client was told %v, want that it fell behind", err)
	}
}

func TestTraceEndsWhenItsClientLeaves(t *testing.T) {
	account := startTraceTest(t, 1<<30)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := WriteTrace(ctx, io.Discard, time.Hour, account); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestHostsOwnTraceIsLeftAlone(t *testing.T) {
	account := startTraceTest(t, 1<<30)
	var hosts bytes.Buffer
	if err := trace.Start(&hosts); err != nil {
		t.Fatal(err)
	}
	err := WriteTrace(t.Context(), io.Discard, time.Second, account)
	if fault.KindOf(err) != fault.Conflict || !trace.IsEnabled() {
		t.Errorf("got %v; the host's trace is on: %v", err, trace.IsEnabled())
	}
	trace.Stop()
	wantTrace(t, &hosts, 0)
}
