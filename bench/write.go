//go:build linux

package main

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"runtime/trace"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	oteltrace "go.opentelemetry.io/otel/trace"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// benchOrder is the three-field event.
type benchOrder struct {
	ID    int64
	SKU   string `diag:"sku"`
	Total float64
}

const (
	usualSKU = "hat-0042"
	// longSKU makes the payload ten times its usual 25 bytes.
	longSKU = usualSKU + "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abc" +
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abc" +
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abc"
)

var (
	benchProvider = eventpipe.NewProvider("Bench")
	orderEvent    = eventpipe.NewEvent[benchOrder](benchProvider, "Order", eventpipe.Options{})
	orderAndStack = eventpipe.NewEvent[benchOrder](benchProvider, "OrderWithStack", eventpipe.Options{Stack: true})

	_ = register("write/off", writeOff)
	_ = register("write/on", writeOn)
	_ = register("write/peers", func() error { return writePeers(usualSKU, atLeast(3)) })
	_ = register("write/peers-10x", func() error { return writePeers(longSKU, noTarget) })
)

func writeOrders(e *eventpipe.Event[benchOrder], sku string) func(int) {
	return func(n int) {
		for i := range n {
			e.Write(benchOrder{ID: int64(i), SKU: sku, Total: 19.5})
		}
	}
}

func readClock(n int) {
	for start := time.Now(); n > 0; n-- {
		_ = time.Since(start)
	}
}

// inParallel runs loop on two goroutines at once, each doing all n.
func inParallel(loop func(int)) func(int) {
	return func(n int) {
		var wg sync.WaitGroup
		wg.Go(func() { loop(n) })
		loop(n)
		wg.Wait()
	}
}

// atDepth runs loop with a stack of so many frames.
func atDepth(frames int, loop func(int)) (deep func(int)) {
	deep = func(n int) {
		if runtime.Callers(1, make([]uintptr, frames))+1 < frames {
			deep(n)
		} else {
			loop(n)
		}
	}
	return deep
}

// tally adds up what the sessions of a case were offered and dropped.
type tally struct {
	offered, dropped uint64
	store            *session.Store // during recorded
}

func (t *tally) lostPercent() estimate { return exactly(100 * float64(t.dropped) / float64(t.offered)) }

// recorded runs fn while so many sessions of the default sizes take the Bench provider.
func (t *tally) recorded(sessions int, fn func()) {
	store := session.NewStore(session.Options{})
	defer store.Close()
	t.store = store
	for range sessions {
		if _, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: "Bench"}}}); err != nil {
			panic(err)
		}
	}
	fn()
	for _, s := range store.List() {
		status := s.Status()
		t.offered, t.dropped = t.offered+status.Offered, t.dropped+status.Dropped
	}
}

// collected returns a contender whose time is charged to the events that reached
// a log, so that a dropped event never counts as a fast one. It fills the logs
// first: a session spends its life full, reusing its oldest memory.
func (t *tally) collected(sessions, n int, loop func(int)) func() float64 {
	timed := nsPerOp(n, loop)
	return func() (ns float64) {
		before := *t
		t.recorded(sessions, func() {
			for full := false; !full; {
				writeOrders(orderEvent, longSKU)(10_000)
				before.offered += uint64(sessions * 10_000)
				for _, s := range t.store.List() {
					full = s.Status().Evicted > 0
				}
			}
			ns = timed()
		})
		offered, dropped := t.offered-before.offered, t.dropped-before.dropped
		return ns * float64(offered) / float64(offered-dropped)
	}
}

var loaded atomic.Uint64

func writeOff() error {
	const n = 50_000_000
	r := interleave(10,
		nsPerOp(n, func(n int) {
			for i := range n {
				orderEvent.Write(benchOrder{ID: int64(i), SKU: usualSKU, Total: 19.5})
			}
		}),
		nsPerOp(n, func(n int) {
			for i := 0; i < n && loaded.Load() == 0; {
				i++
			}
		}))
	report("Write, nobody listening", r[0].mean(), "ns", noTarget)
	report("  in atomic loads", ratio(r[0], r[1]), "×", atMost(3))
	report("  allocations", exactly(testing.AllocsPerRun(1000, func() { orderEvent.Write(benchOrder{SKU: usualSKU}) })), "", atMost(0))
	return nil
}

func writeOn() error {
	const n = 3_000_000
	var one, two, stack, eight, growing tally
	plain := writeOrders(orderEvent, usualSKU)
	r := interleave(40,
		nsPerOp(n, readClock),
		one.collected(1, n, plain),
		two.collected(1, n, inParallel(plain)),
		stack.collected(1, n/2, atDepth(16, writeOrders(orderAndStack, usualSKU))),
		eight.collected(8, n/2, plain),
		nsPerOp(n, inParallel(readClock)),
		func() (ns float64) {
			growing.recorded(1, func() { ns = nsPerOp(n/4, plain)() })
			return ns
		})
	clock := r[0]
	report("one clock read", clock.mean(), "ns", noTarget)
	for _, row := range []struct {
		what  string
		ns    series
		base  series
		unit  string
		reach float64
		tally *tally
	}{
		{"Write, three fields", r[1], clock, "clock reads", 2, &one},
		{"Write, two writers", r[2], r[1], "× one", 1.2, &two},
		{"Write, with a 16-frame stack", r[3], clock, "clock reads", 4, &stack},
		{"Write, into 8 sessions", r[4], clock, "clock reads", 6, &eight},
	} {
		report(row.what, ratio(row.ns, row.base), row.unit, atMost(row.reach))
		report("  time", row.ns.mean(), "ns", noTarget)
		report("  dropped", row.tally.lostPercent(), "%", atMost(0))
	}
	report("clock reads on two threads, with no diagpipe", ratio(r[5], clock), "× one", noTarget)
	report("Write, while a new log takes its pages", ratio(r[6], clock), "clock reads", noTarget)
	report("  dropped", growing.lostPercent(), "%", noTarget)
	one.recorded(1, func() {
		report("allocations in Write", exactly(testing.AllocsPerRun(100_000, func() { orderEvent.Write(benchOrder{SKU: usualSKU}) })), "", atMost(0))
	})
	return nil
}

// writePeers gives each peer the same three fields, and a sink that costs nothing.
func writePeers(sku string, againstZerolog target) error {
	const n = 300_000
	ctx := context.Background()
	zlog := zerolog.New(io.Discard).With().Timestamp().Logger()
	slogger := slog.New(slog.NewJSONHandler(io.Discard, nil))
	otel := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter(), sdktrace.WithBlocking()))
	tracer := otel.Tracer("bench")
	traceLog := nsPerOp(n, func(n int) {
		for range n {
			trace.Log(ctx, "Order", sku) // it takes no other fields
		}
	})

	var ours tally
	r := interleave(8,
		ours.collected(1, 5*n, writeOrders(orderEvent, sku)),
		func() float64 {
			if err := trace.Start(io.Discard); err != nil {
				panic(err)
			}
			defer trace.Stop()
			return traceLog()
		},
		nsPerOp(n, func(n int) {
			for i := range n {
				zlog.Info().Int64("ID", int64(i)).Str("sku", sku).Float64("Total", 19.5).Msg("Order")
			}
		}),
		nsPerOp(n/3, func(n int) {
			for i := range n {
				slogger.LogAttrs(ctx, slog.LevelInfo, "Order", slog.Int64("ID", int64(i)), slog.String("sku", sku), slog.Float64("Total", 19.5))
			}
		}),
		nsPerOp(n/5, func(n int) {
			for i := range n {
				_, span := tracer.Start(ctx, "Order", oteltrace.WithAttributes(
					attribute.Int64("ID", int64(i)), attribute.String("sku", sku), attribute.Float64("Total", 19.5)))
				span.End()
			}
		}))
	report("diagpipe Write, collected", r[0].mean(), "ns", noTarget)
	report("  dropped", ours.lostPercent(), "%", noTarget)
	report("runtime/trace.Log, with its stack", ratio(r[1], r[0]), "× ours", noTarget)
	report("zerolog", ratio(r[2], r[0]), "× ours", againstZerolog)
	report("slog, JSON", ratio(r[3], r[0]), "× ours", noTarget)
	report("OpenTelemetry span", ratio(r[4], r[0]), "× ours", noTarget)
	return otel.Shutdown(ctx)
}
