package gowall

import (
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/store/session"
)

func slowSequence(yield func(int) bool) {
	for {
		if time.Sleep(10 * time.Millisecond); !yield(1) {
			return
		}
	}
}

func suspendedSequence(yield func(int) bool) { yield(1) }

func tickingLoop(done <-chan struct{}) {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-done:
			return
		}
	}
}

// startMixedHost runs an HTTP/2 handler under load, a slow iterator, a suspended one, and a loop that only ticks.
func startMixedHost(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { slowBackend() }))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	spawn(t, 1, repeat(func() {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		if response, err := server.Client().Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}))
	next, stop := iter.Pull(slowSequence)
	t.Cleanup(stop)
	spawn(t, 1, repeat(func() { next() }))
	once, stop := iter.Pull(suspendedSequence)
	t.Cleanup(stop)
	once()
	done := make(chan struct{})
	t.Cleanup(func() { close(done) })
	go tickingLoop(done)
}

// checkMixedHost takes how much time is shown, and how much is idle, under a function.
func checkMixedHost(t *testing.T, under func(function string) (shown, idle float64)) {
	t.Helper()
	for _, busy := range []string{"slowBackend", "slowSequence"} {
		if shown, idle := under(busy); shown <= idle {
			t.Errorf("%s: %.3g shown and %.3g idle", busy, shown, idle)
		}
	}
	for _, waiting := range []string{"suspendedSequence", "tickingLoop", "erverConn).serve", "erverConn).readFrames", "lientConn).readLoop"} {
		if shown, idle := under(waiting); shown >= idle {
			t.Errorf("%s: %.3g shown and %.3g idle", waiting, shown, idle)
		}
	}
}

func TestSnapshotsTellWorkFromWaitingForIt(t *testing.T) {
	store := newStore(t)
	startMixedHost(t)
	r := start(t, store, "100")
	waitForSnapshots(t, 10, 300*time.Millisecond)
	checkMixedHost(t, r.stop(t).in)
}

func TestTheTraceTellsWorkFromWaitingForIt(t *testing.T) {
	startMixedHost(t)
	r := recordTraced(t, session.Options{}, func() { time.Sleep(500 * time.Millisecond) })
	checkMixedHost(t, func(function string) (shown, idle float64) {
		return r.under(function, "", false).Seconds(), r.under(function, "", true).Seconds()
	})
}

func TestSnapshotsTakeOverFromATraceThatOutrunsTheLimit(t *testing.T) {
	r := recordTraced(t, session.Options{MemoryLimit: 2 << 20}, func() {
		ball := make(chan int)
		defer close(ball)
		go func() {
			for range ball { //nolint:revive // receiving is the work
			}
		}()
		for began := time.Now(); ReadStatus().Snapshot == nil && time.Since(began) < time.Minute; {
			for range 1000 {
				ball <- 1
			}
		}
	})
	if !strings.Contains(r.notes, "by the snapshot engine") || !strings.Contains(r.notes, "memory limit") {
		t.Errorf("notes: %s", r.notes)
	}
}

func TestACensusWithNoRoomCutsStacksAndKeepsTheTotal(t *testing.T) {
	c := newCensus(0)
	c.mostBytes = 64 << 10
	for i := range 1000 {
		stack := slices.Repeat([]uintptr{reflect.ValueOf(strings.Cut).Pointer() + 1}, 100)
		stack[99] += uintptr(i)
		c.add(stack, nil, 1)
	}
	total := 0
	for _, p := range c.places {
		total += p.count
	}
	if total != 1000 || !c.cut || len(c.places) > 10 {
		t.Errorf("%d goroutines in %d places, and cut is %v", total, len(c.places), c.cut)
	}
}
