package blackbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	_ "github.com/diagpipe/diagpipe/internal/provider" // declares the built-in providers
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startBox(t *testing.T, folder string, handler Handler) (b *Box, closeBox func()) {
	sessions := session.NewStore(session.Options{NoRuntimeProfiler: true})
	b = New(folder, sessions, handler)
	b.Start()
	var closed bool
	closeBox = func() {
		if !closed {
			closed = true
			check(t, b.Close())
			sessions.Close()
		}
	}
	t.Cleanup(closeBox)
	return b, closeBox
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: " + what)
		}
	}
}

// awaitRecording waits until an event that is later than the call is on the disk.
func awaitRecording(t *testing.T, folder string) {
	t.Helper()
	now := time.Now().UnixNano()
	eventually(t, "new events on the disk", func() (found bool) {
		runs, _ := Runs(folder, nil)
		for _, r := range runs {
			must(event.Scan(t.Context(), r, event.ReadOptions{}, func(r *event.Record) { found = found || r.Time > now && r.Schema.IsEvent() }))
			r.Close()
		}
		return found
	})
}

// disk makes the ring's writes go through fn first.
func disk(t *testing.T, fn func() error) {
	usual := sparing
	t.Cleanup(func() { sparing = usual })
	sparing = func(f *os.File) io.Writer {
		return writerFunc(func(b []byte) (int, error) {
			if err := fn(); err != nil {
				n, _ := f.Write(b[:len(b)/2])
				return n, err
			}
			return f.Write(b)
		})
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(b []byte) (int, error) { return w(b) }

func TestCloseLeavesNothing(t *testing.T) {
	deep := make(chan struct{})
	var descend func(calls int)
	descend = func(calls int) {
		if calls > 0 {
			descend(calls - 1)
			return
		}
		close(deep)
		<-t.Context().Done()
	}
	calls := 300 // deeper than any profile goes
	if !rt.Fast {
		calls = 100 // past a profile's depth, this build cannot rule out a panic, and leaves the run to the next start
	}
	go descend(calls)
	<-deep

	folder := t.TempDir()
	b, closeBox := startBox(t, folder, nil)
	awaitRecording(t, folder)
	if deaths := b.Deaths(); len(deaths) != 0 {
		t.Errorf("a living run is listed: %+v", deaths)
	}
	closeBox()
	if left := must(os.ReadDir(folder)); len(left) != 0 || slices.ContainsFunc(tablePaths(b.recorder.dir), exists) {
		t.Errorf("left %v, or the table", left)
	}
}

func TestRecordingResumes(t *testing.T) {
	var full atomic.Bool
	var refused atomic.Int32
	disk(t, func() error {
		if !full.Load() {
			return nil
		}
		refused.Add(1)
		return errors.New("no space left on device")
	})
	folder := filepath.Join(t.TempDir(), "box")
	b, _ := startBox(t, folder, nil)
	awaitRecording(t, folder)

	full.Store(true)
	eventually(t, "a refused write", func() bool { return refused.Load() > 0 })
	full.Store(false)
	awaitRecording(t, folder)

	eventually(t, "the folder removed", func() bool { return os.RemoveAll(folder) == nil })
	awaitRecording(t, folder)

	b.sessions.List()[0].Delete()
	awaitRecording(t, folder)
}

func TestStuckDiskHoldsNobodyUp(t *testing.T) {
	var stuck atomic.Bool
	entered, release := make(chan struct{}, 1), make(chan struct{})
	disk(t, func() error {
		if stuck.CompareAndSwap(true, false) {
			entered <- struct{}{}
			<-release
		}
		return nil
	})
	folder := t.TempDir()
	b, closeBox := startBox(t, folder, nil)
	stuck.Store(true)
	<-entered
	for range 2 * tableSlots {
		var request activity.Activity
		request.Begin(context.Background(), &activity.Name{Kind: activity.Request, Route: "Order"})
		request.End(false)
	}
	closeBox()
	if runs := must(Runs(folder, nil)); len(runs) != 0 {
		t.Errorf("Close left %+v", runs)
	}
	close(release)
	<-b.recorder.done
}

func TestDeathIsReportedOnce(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	folder, _ := copyGolden(t)
	var offered int
	for _, handled := range []bool{false, true, true} {
		_, closeBox := startBox(t, folder, func(_ string, done func(bool)) { offered++; done(handled) })
		closeBox()
	}
	if lines := strings.Count(logged.String(), "\n"); offered != 2 || lines != 1 {
		t.Errorf("offered %d times, and logged:\n%s", offered, &logged)
	}
}

func TestStuckDiskHoldsFewErrorsUp(t *testing.T) {
	release := make(chan struct{})
	var writes atomic.Int32
	defer func(usual func(*os.File, []byte, int64) (int, error)) { writeAt = usual }(writeAt)
	writeAt = func(*os.File, []byte, int64) (int, error) { writes.Add(1); <-release; return 0, nil }
	b, _ := startBox(t, t.TempDir(), nil)
	lines := &lastLines{table: &table{new(tableLayout)}, session: b.sessions.List()[0]}
	for range 1000 {
		lines.note(pipe.LogNote{Level: event.Error, Message: strings.Repeat("é", 1000), Attrs: []byte(`{"a":"` + strings.Repeat("b", 1000) + `"}`)})
	}
	close(release)
	eventually(t, "the writes over", func() bool { return lines.writes.Load() == 0 })
	kept := readLastLines(t.TempDir(), lines.table)
	if writes.Load() > maxWrites || len(kept) != lineSlots || death.ReadLogLine(kept[0].record()).Attrs[:7] != `{"cut":` {
		t.Errorf("%d lines waited, and %d are kept", writes.Load(), len(kept))
	}
	lines.table.layout.lines[100]++
	if kept := readLastLines(t.TempDir(), lines.table); len(kept) != lineSlots-1 {
		t.Errorf("%d lines are read, though one is torn", len(kept))
	}
}

func TestNewServerRemovesARunThatOutlivedItsPanic(t *testing.T) {
	folder := t.TempDir()
	_, closeBox := startBox(t, folder, nil)
	func() {
		defer func() { _ = recover() }()
		defer closeBox()
		panic("recovered")
	}()
	left := len(must(os.ReadDir(folder)))
	b, closeBox := startBox(t, folder, nil)
	if exists(filepath.Join(b.recorder.dir, outputFile)) {
		t.Error("the earlier run's crash output is taken for the host's")
	}
	if closeBox(); left != 1 || len(must(os.ReadDir(folder))) != 0 {
		t.Errorf("%d runs waited for the crash, and %v are left", left, must(os.ReadDir(folder)))
	}
}

func TestDeploymentsPushOutNoFault(t *testing.T) {
	deaths := slices.Repeat([]*death.Death{{Kind: death.Unknown, Time: time.Time{}.Add(time.Hour)}}, 20)
	deaths[10], deaths[11] = &death.Death{Kind: "panic"}, &death.Death{Kind: "panic"}
	if kept := keep(deaths); !kept[0] || kept[keptLatest] || !kept[10] || !kept[11] {
		t.Errorf("kept %v", kept)
	}
}

func BenchmarkLastLine(b *testing.B) {
	sessions := session.NewStore(session.Options{})
	defer sessions.Close()
	file := must(createWithRoom(filepath.Join(b.TempDir(), errorsFile), linesSize))
	defer file.Close()
	lines := &lastLines{table: &table{new(tableLayout)}, session: must(sessions.Start(session.Config{Filters: []pipe.Filter{pipe.ByRole(event.RoleLog)}})), file: file}
	for _, level := range []event.Level{event.Informational, event.Error} {
		b.Run(level.String(), func(b *testing.B) {
			b.ReportAllocs()
			line := pipe.LogNote{Level: level, Message: "the order was placed", Attrs: []byte(`{"id":7}`)}
			for b.Loop() {
				lines.paidUntil.Store(0) // so that every error is written
				lines.note(line)
			}
		})
	}
}

func TestKeep(t *testing.T) {
	deaths := make([]*death.Death, 100) // newest first
	for i := range deaths {
		deaths[i] = &death.Death{Kind: "panic", At: &death.Frame{Line: i % 30}}
	}
	deaths[60].Time = deaths[60].Started.Add(time.Hour)
	kept := keep(deaths)
	if count := len(slices.DeleteFunc(slices.Clone(kept), func(k bool) bool { return !k })); !kept[0] || !kept[60] || !kept[99] || count != keptLatest+keptSignatures+2 {
		t.Errorf("kept %v", kept)
	}
}
