//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	_ = register("nettrace/plain", func() error { return fileSpeed(false, atMost(53)) })
	_ = register("nettrace/stacks", func() error { return fileSpeed(true, noTarget) })
)

// fileSpeed writes a real session's three-field events to a file in memory, and
// reads them back. Writing includes reading the session's log.
func fileSpeed(stacks bool, size target) error {
	type order struct {
		ID    int64
		SKU   string `diag:"sku"`
		Total float64
	}
	placed := eventpipe.NewEvent[order](eventpipe.NewProvider("Files"), "OrderPlaced", eventpipe.Options{Stack: stacks})
	store := session.NewStore(session.Options{MemoryLimit: 1 << 30})
	defer store.Close()
	sess, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: "Files"}}, Buffer: 400 << 20, Retain: 400 << 20})
	if err != nil {
		return err
	}
	count := max(int(2e6*min(*scaleFlag, 1)), 1000)
	for i := range count {
		placed.Write(order{ID: int64(i), SKU: usualSKU, Total: 9.5})
	}
	sess.Stop(session.ReasonStopped)

	var file bytes.Buffer
	millionsASecond := func(work func() error) func() float64 {
		return func() float64 {
			start := time.Now()
			err = errors.Join(err, work())
			return float64(count) / time.Since(start).Seconds() / 1e6
		}
	}
	results := interleave(8, millionsASecond(func() error {
		cursor := sess.Read(context.Background(), event.ReadOptions{})
		defer cursor.Close()
		file.Reset()
		return nettrace.Write(&file, cursor)
	}), millionsASecond(func() error { return expectEvents(file.Bytes(), count) }))
	if err != nil {
		return err
	}
	report("writing a session as NetTrace", results[0].mean(), "M events/s", atLeast(3))
	report("reading it", results[1].mean(), "M events/s", atLeast(3))
	report(fmt.Sprintf("a three-field event with a %d-byte string", len(usualSKU)), exactly(float64(file.Len())/float64(count)), "bytes", size)
	return nil
}

func expectEvents(file []byte, want int) error {
	r, err := nettrace.NewReader(bytes.NewReader(file))
	got := 0
	for err == nil {
		var rec *event.Record
		if rec, err = r.Next(); err == nil && rec.Schema.IsEvent() {
			got++
		}
	}
	if !errors.Is(err, io.EOF) || got != want {
		return fmt.Errorf("read %d of %d events: %w", got, want, err)
	}
	return nil
}
