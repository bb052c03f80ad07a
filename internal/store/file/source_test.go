package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

const count = 2000

// numbers is a recording of count events, large enough for several blocks.
type numbers struct{ n int64 }

var number = eventtest.Schema("Test/Number", "pad", event.KindString)

func (r *numbers) Info() event.Info { return event.Info{Start: 1, End: count} }

func (r *numbers) Next() (*event.Record, error) {
	if r.n == count {
		return nil, io.EOF
	}
	r.n++
	return &event.Record{Schema: number, Seq: uint64(r.n), Time: r.n, Payload: eventtest.Payload(strings.Repeat("x", 200))}, nil
}

func recording(t *testing.T) []byte {
	var b bytes.Buffer
	if err := nettrace.Write(&b, &numbers{}); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func scan(ctx context.Context, data []byte) (events int, info event.Info, err error) {
	src, _ := Load("test", bytes.NewReader(data))
	info, err = event.Scan(ctx, src, event.ReadOptions{}, func(*event.Record) { events++ })
	return events, info, err
}

func TestOpenFileOutlastsItsName(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	path := filepath.Join(t.TempDir(), "r.nettrace")
	if err := os.WriteFile(path, recording(t), 0o600); err != nil {
		t.Fatal(err)
	}
	src, err := Open(path, nil)
	if err = errors.Join(err, os.Remove(path)); err != nil {
		t.Fatal(err)
	}
	defer src.Close()
	for range 2 {
		if info, err := src.Describe(t.Context()); err != nil || info.End != count || len(info.Notes) != 0 {
			t.Errorf("got %+v, %v", info, err)
		}
	}
}

func TestDamageIsSalvagedAndNoted(t *testing.T) {
	data := recording(t)
	data[len(data)*3/4] ^= 0xFF
	events, info, err := scan(t.Context(), data)
	if err != nil || events == 0 || events == count || info.End != int64(events) || len(info.Notes) != 1 || info.Notes[0].Topic != event.TopicDamaged {
		t.Errorf("got %d events, %+v, %v", events, info, err)
	}
}

func TestJoinedRecordingsAreNeverSilent(t *testing.T) {
	one := recording(t)
	two, want := slices.Concat(one, one), fmt.Sprint("a second recording begins at byte ", len(one))
	if events, info, err := scan(t.Context(), two); err != nil || events != count || !strings.Contains(fmt.Sprint(info.Notes), want) {
		t.Errorf("salvaging gave %d events, %+v, %v", events, info, err)
	}
	r, err := NewReader(t.Context(), "test", bytes.NewReader(two), Options{})
	for err == nil {
		_, err = r.Next()
	}
	if !errors.As(err, new(DamageError)) || !strings.Contains(err.Error(), want) {
		t.Errorf("reading gave %v", err)
	}
}

func TestEmptyFileIsAnError(t *testing.T) {
	if _, _, err := scan(t.Context(), nil); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "test is empty") {
		t.Errorf("got %v", err)
	}
}

func TestReadingStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	src, _ := Load("test", bytes.NewReader(recording(t)))
	events := 0
	if _, err := event.Scan(ctx, src, event.ReadOptions{}, func(*event.Record) { events++; cancel() }); !errors.Is(err, context.Canceled) || events != 1 {
		t.Errorf("got %v after %d events", err, events)
	}
}

func TestLoadKeepsALargeStreamOutOfMemory(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	data := bytes.Repeat([]byte("0123456"), maxLoaded/6)
	src, err := Load("a stream", bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	_, onDisk := src.data.(spooled)
	if got, err := io.ReadAll(src.Bytes()); err != nil || !onDisk || !bytes.Equal(got, data) {
		t.Errorf("got %d of %d bytes, %v; on disk: %v", len(got), len(data), err, onDisk)
	}
	src.Close()
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("it leaves %v", left)
	}
}
