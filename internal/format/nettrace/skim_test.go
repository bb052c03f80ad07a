package nettrace_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

func FuzzSkim(f *testing.F) {
	if data, err := os.ReadFile("../../../testdata/1-lost.nettrace"); err == nil {
		f.Add(data)
	}
	f.Fuzz(func(_ *testing.T, data []byte) { _, _, _ = nettrace.Skim(bytes.NewReader(data), int64(len(data))) })
}

func TestSkimFindsTheEndThatReadingDoes(t *testing.T) {
	names, _ := filepath.Glob("../../../testdata/*.nettrace")
	if len(names) == 0 {
		t.Fatal("no golden recordings")
	}
	for _, name := range names {
		whole, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, data := range [][]byte{whole, whole[:len(whole)*3/4], whole[:len(whole)-2], whole[:30]} {
			r, err := nettrace.NewReader(bytes.NewReader(data))
			if err != nil {
				t.Fatal(err)
			}
			for _, err := range event.Records(r) {
				if err != nil {
					t.Fatal(err)
				}
			}
			got, _, err := nettrace.Skim(bytes.NewReader(data), int64(len(data)))
			if want := r.Info(); err != nil || got.Start != want.Start || got.End != want.End || got.Process.PID != want.Process.PID {
				t.Errorf("%d bytes of %s: got %d to %d (%v), want %d to %d", len(data), name, got.Start, got.End, err, want.Start, want.End)
			}
		}
	}
}

func TestSkimFindsAnEndThatTheFileDoesNotGive(t *testing.T) {
	const count = 20_000 // several blocks
	sample := eventtest.CPU(time.Millisecond, eventtest.Stack("main.main"))
	var file bytes.Buffer
	if err := nettrace.Write(&file, eventtest.Generate(count, func(int) event.Record { return sample })); err != nil {
		t.Fatal(err)
	}
	info, _, err := nettrace.Skim(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if length := time.Duration(info.End - info.Start); err != nil || length != count*time.Millisecond {
		t.Errorf("it is %v long (%v)", length, err)
	}
}
