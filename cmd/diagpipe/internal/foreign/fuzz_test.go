package foreign

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

func stored(tb testing.TB, pattern string) (all [][]byte) {
	names, _ := filepath.Glob("../../testdata/foreign/" + pattern)
	for _, name := range names {
		packed, _ := os.ReadFile(name)
		r, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			tb.Fatal(err)
		}
		data, _ := io.ReadAll(r)
		all = append(all, data)
	}
	if len(all) == 0 {
		tb.Fatal("no file matches", pattern)
	}
	return all
}

// diagnose checks that whatever is accepted makes a whole recording, which can be judged.
func diagnose(t *testing.T, r *Recording) *render.Diagnosis {
	var saved bytes.Buffer
	if nettrace.Write(&saved, r) != nil {
		return nil
	}
	src, err := file.Load("saved", &saved)
	if err != nil {
		t.Fatal(err)
	}
	defer src.Close()
	src.Strict = true
	d, err := analysis.Diagnose(t.Context(), &model.Source{Source: src}, event.Range{}, render.Target{})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func FuzzTrace(f *testing.F) {
	for _, data := range stored(f, "*.trace.gz") {
		f.Add(data)
		f.Add(generations(f, data, 1, 1))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if trace, err := LoadTrace(bytes.NewReader(data)); err == nil {
			trace.Began = began
			r := New(event.FromTrace, event.Process{})
			r.AddTrace(trace)
			diagnose(t, r)
		}
	})
}

func FuzzProfile(f *testing.F) {
	for _, data := range stored(f, "*.pb.gz") {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		IsProfile(data)
		if p, err := ReadProfile(bytes.NewReader(data)); err == nil {
			r := New(event.FromProfile, event.Process{Name: p.Program()})
			if p.At.IsZero() {
				p.At = began
			}
			r.AddProfile(p)
			diagnose(t, r)
		}
	})
}

func TestTextIsNoProfile(t *testing.T) {
	for _, text := range []string{"\n\ngoroutine 1 [running]:\nmain.main()\n", "Hello\n", "ZZZ\n\n\n\n", "\x1b[31mpanic\x1b[0m", "{\"msg\":1}\n", "goroutine profile: total 4\n", ""} {
		if IsProfile([]byte(text)) || IsTrace([]byte(text)) {
			t.Errorf("%q is taken for a profile or a trace", text)
		}
	}
}
