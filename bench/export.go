//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

var (
	_ = register("export/ndjson", benchNDJSON)
	_ = register("export/convert-profile", func() error { return benchConvert("pprof") })
	_ = register("export/convert-timeline", func() error { return benchConvert("chrome") })
	_ = register("export/convert-events", func() error { return benchConvert("ndjson", "nettrace") })
)

var exportedOrder = eventtest.Schema("Shop/OrderPlaced", "ID", event.KindInt64, "sku", event.KindString, "Total", event.KindFloat64)

// orderStream gives orders with changing values, at almost no cost of its own.
type orderStream struct {
	left     int
	payloads [256][]byte
	record   event.Record
}

func newOrderStream(n int) *orderStream {
	s := &orderStream{left: n, record: event.Record{Schema: exportedOrder, Time: eventtest.Start}}
	for i := range s.payloads {
		s.payloads[i] = eventtest.Payload(i*7919, fmt.Sprint("hat-", i), float64(i*137)/100)
	}
	return s
}

func (s *orderStream) Next() (*event.Record, error) {
	if s.left--; s.left < 0 {
		return nil, io.EOF
	}
	s.record.Seq++
	s.record.Time += 503
	s.record.Payload = s.payloads[byte(s.left)]
	return &s.record, nil
}

func (s *orderStream) Info() event.Info { return event.Info{} }

func benchNDJSON() error {
	format, err := export.Lookup("ndjson")
	if err != nil {
		return err
	}
	encode := func(n int) { _ = format.Write(io.Discard, newOrderStream(n), export.Options{}) } // neither end fails
	type fields struct {
		ID    int64
		SKU   string `json:"sku"`
		Total float64
	}
	results := interleave(7, nsPerOp(2_000_000, encode), nsPerOp(200_000, func(n int) {
		line := struct {
			Seq                    int
			Time                   time.Time
			Provider, Event, Level string
			Fields                 fields
		}{Provider: "Shop", Event: "OrderPlaced", Level: "informational"}
		for e := json.NewEncoder(io.Discard); line.Seq < n; line.Seq++ {
			i := line.Seq % 256
			line.Time, line.Fields = time.Unix(0, eventtest.Start+int64(line.Seq)*503).UTC(), fields{int64(i * 7919), "hat-123", float64(i*137) / 100}
			_ = e.Encode(&line)
		}
	}))
	report("a three-field event as NDJSON", results[0].mean(), "ns", atMost(100))
	report("as fast as encoding/json", ratio(results[1], results[0]), "×", noTarget)
	const n = 100_000
	extra := testing.AllocsPerRun(3, func() { encode(2 * n) }) - testing.AllocsPerRun(3, func() { encode(n) })
	report("allocations", exactly(max(0, extra)/n), "per event", atMost(0.001))
	return nil
}

// benchConvert runs the built command on two recordings of a busy service, one
// ten times the size of the other.
func benchConvert(formats ...string) error {
	dir, err := os.MkdirTemp("", "diagpipe-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	command, small, large := filepath.Join(dir, "diagpipe"), filepath.Join(dir, "small"), filepath.Join(dir, "large")
	if err := goBuild("-o", command, "github.com/diagpipe/diagpipe/cmd/diagpipe"); err != nil {
		return err
	}
	size := int64(100e6 * *scaleFlag)
	for name, size := range map[string]int64{small: size, large: 10 * size} {
		if err := writeBusyRecording(name, size); err != nil {
			return err
		}
	}
	// A child's peak memory starts at its parent's, so ours is brought down first.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return err
	}
	for _, format := range formats {
		// The small file goes before and after the large one, to even out drift.
		var took [3]float64
		var peak int64
		for i, file := range []string{small, large, small} {
			cmd := exec.Command(command, "convert", file, "--format", format, "-o", os.DevNull)
			start := time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("convert to %s: %w\n%s", format, err, out)
			}
			took[i] = time.Since(start).Seconds()
			if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
				peak = max(peak, int64(usage.Maxrss)<<10) //nolint:unconvert // 32 bits on some systems
			}
		}
		what := fmt.Sprintf("%d MB to %s: ", 10*size/1e6, format)
		report(what+"time", exactly(took[1]), "s", noTarget)
		report(what+"against a tenth of that", exactly(2*took[1]/(took[0]+took[2])), "×", atMost(12))
		report(what+"peak memory", exactly(float64(peak)/1e6), "MB", atMost(200))
	}
	return nil
}

// writeBusyRecording writes a file of about size bytes. Each request has an id
// of its own, a span, five orders, and a sample from among 20,000 stacks.
func writeBusyRecording(name string, size int64) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	stacks := make([]*event.Stack, 20_000)
	for i := range stacks {
		funcs := make([]string, 20)
		for depth := range funcs {
			funcs[depth] = fmt.Sprintf("example.com/shop/layer%d.call%d", depth, i>>(depth*3/4)%500)
		}
		stacks[i] = eventtest.Stack(funcs...)
	}
	request := eventtest.Schema("go.http/Request", "method", event.KindString, "route", event.KindString, "status", event.KindInt32)
	requestPayload, orders := eventtest.Payload("GET", "/orders/{id}", int32(200)), newOrderStream(0).payloads
	sample := eventtest.CPU(time.Millisecond, nil, event.Label{Key: event.RouteLabel, Value: "/orders/{id}"})

	written := &sizeCounter{w: file}
	var src *eventtest.Reader
	src = eventtest.Generate(-1, func(i int) event.Record {
		if written.size >= size {
			src.Count = i + 1
		}
		id, now := uint64(i/8*2+1), eventtest.Start+int64(i+1)*int64(time.Millisecond)
		r := event.Record{Schema: exportedOrder, Payload: orders[byte(i)], Activity: id + 1}
		switch i % 8 {
		case 0:
			r = sample
			r.Stack, r.Activity, r.Start = stacks[i/8*7919%len(stacks)], id, now-1000
		case 6:
			r.Ends, r.Parent, r.Start, r.Duration = true, id, now-5e6, 5e6
		case 7:
			r = event.Record{Schema: request, Payload: requestPayload, Activity: id, Ends: true, Start: now - 7e6, Duration: 7e6}
		}
		return r
	})
	return errors.Join(nettrace.Write(written, src), file.Close())
}

type sizeCounter struct {
	w    io.Writer
	size int64
}

func (c *sizeCounter) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	return c.w.Write(p)
}
