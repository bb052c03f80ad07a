package file

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

const busyStart, busyStep, busyCount = int64(time.Hour), int64(100 * time.Microsecond), 7_500_000

// busy is a recording of about 1 GiB: 10,000 events a second, with stacks, labels and some long activities.
type busy struct {
	n      int64
	record event.Record
	stacks []*event.Stack
}

func (r *busy) Info() event.Info { return event.Info{Start: busyStart} }

func (r *busy) Next() (*event.Record, error) {
	if r.n++; r.n > busyCount {
		return nil, io.EOF
	}
	r.record.Seq, r.record.Time, r.record.Start = uint64(r.n), busyStart+r.n*busyStep, 0
	r.record.Stack = r.stacks[r.n%int64(len(r.stacks))]
	if r.n%10 == 0 {
		r.record.Labels = []event.Label{{Key: "diag.activity", Value: strconv.FormatInt(r.n, 10)}}
	}
	if r.n%50_000 == 0 {
		r.record.Start = busyStart + r.n*busyStep/2
	}
	return &r.record, nil
}

func BenchmarkTenSecondsOfAGigabyte(b *testing.B) {
	events := &busy{record: event.Record{Schema: number, Payload: eventtest.Payload(strings.Repeat("x", 66))}}
	for i := range 1000 {
		events.stacks = append(events.stacks, &event.Stack{Frames: []event.Frame{{Func: fmt.Sprint("f", i)}, {Func: "main.main"}}})
	}
	f, err := os.Create(filepath.Join(b.TempDir(), "large.nettrace"))
	if err != nil {
		b.Fatal(err)
	}
	if err := nettrace.Write(f, events); err != nil {
		b.Fatal(err)
	}
	src := New(f.Name(), f, nil)
	defer src.Close()
	defer src.Index()()
	read := func(second int64) {
		from, found := busyStart+second*int64(time.Second), 0
		span := event.Range{From: from, To: from + int64(10*time.Second)}
		if _, err := event.Scan(b.Context(), src, event.ReadOptions{Range: span}, func(*event.Record) { found++ }); err != nil || found < 99_000 {
			b.Fatalf("%d events, %v", found, err)
		}
	}
	began := time.Now()
	read(0)
	first, second := time.Since(began), int64(0)
	for b.Loop() {
		second = (second + 173) % 740
		read(second)
	}
	_, size, _ := src.Skim()
	b.ReportMetric(first.Seconds(), "s-first")
	b.ReportMetric(float64(size>>20), "MiB")
}
