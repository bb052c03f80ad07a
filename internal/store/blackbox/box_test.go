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
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	_ "github.com/diagpipe/diagpipe/internal/provider" // declares the built-in providers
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
		request.Begin(context.Background(), activity.Name{Kind: activity.Request, Route: "Order"})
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
