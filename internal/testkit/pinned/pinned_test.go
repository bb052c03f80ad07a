// Package pinned holds the test that keeps answers from changing unnoticed. It asks about each
// recording in testdata/incidents, and compares the answers with those in its own testdata.
package pinned

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

var update = flag.Bool("update", false, "pin the answers as they are now")

const (
	explained = 20 // how many of the slowest requests are explained
	extension = ".nettrace.gz"
)

// answer is written as text or as JSON.
type answer interface{ WriteText(io.Writer) error }

// ask answers one question about a recording.
func ask(ctx context.Context, question string, src event.Source) (answer, error) {
	switch question {
	case "explain":
		return analysis.Explain(ctx, &model.Source{Source: src}, model.Query{Limit: explained})
	case "diagnose":
		return analysis.Diagnose(ctx, &model.Source{Source: src}, event.Range{}, render.Target{File: "incident.nettrace"})
	}
	return analysis.Goroutines(ctx, &model.Source{Source: src}, event.Range{})
}

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

func TestAnswersAreAsPinned(t *testing.T) {
	files, _ := filepath.Glob("../../../testdata/incidents/*" + extension)
	if len(files) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), extension)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src := open(t, file)
			var text, values strings.Builder
			for _, question := range []string{"explain", "diagnose", "goroutines"} {
				a, err := ask(t.Context(), question, src)
				check(t, err)
				fmt.Fprintf(&text, "==== %s\n", question)
				check(t, a.WriteText(&text))
				fmt.Fprintf(&values, "==== %s\n", question)
				outline(&values, "", asJSON(t, a))
			}
			compare(t, name+".text.txt", text.String())
			compare(t, name+".json.txt", values.String())
		})
	}
}

func open(t *testing.T, file string) event.Source {
	packed, err := os.ReadFile(file)
	check(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	set := new(fileset.Set)
	t.Cleanup(set.Close)
	check(t, set.AddStream(file, unpacked))
	return set.Recordings[0].Source
}

// asJSON returns an answer as a client decodes it.
func asJSON(t *testing.T, a any) (object map[string]any) {
	encoded, err := json.Marshal(a)
	check(t, err)
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	check(t, decoder.Decode(&object))
	return object
}

// listed says how many items of the long lists are pinned. Of the rest, only the number is.
var listed = map[string]int{"timeline": 0, "calls": 1, "stack": 1, "requests": 1, "inFlight": 1, "waits": 1, "culprits": 2, "holders": 2, "groups": 4}

// outline writes a JSON object so that a diff of it is easy to read: its small values
// share one line, and each of the others begins a line, with what is in it indented.
func outline(w io.Writer, indent string, object map[string]any) {
	var small []string
	var rest strings.Builder
	for _, key := range slices.Sorted(maps.Keys(object)) {
		items, isList := object[key].([]any)
		if !isList {
			items = []any{object[key]}
		} else if most, ok := listed[key]; ok && len(items) > most || len(items) == 0 {
			small = append(small, fmt.Sprintf("len(%s)=%d", key, len(items)))
			items = items[:min(most, len(items))]
		}
		for _, item := range items {
			if inner, ok := item.(map[string]any); ok {
				fmt.Fprintf(&rest, "%s%s: ", indent, key)
				outline(&rest, indent+"  ", inner)
			} else if s, ok := item.(string); key == "file" || key == "func" {
				small = append(small, fmt.Sprintf("%s=%q", key, path.Base(s)))
			} else if len(s) > 60 {
				fmt.Fprintf(&rest, "%s%s: %q\n", indent, key, s)
			} else if ok {
				small = append(small, fmt.Sprintf("%s=%q", key, s))
			} else {
				small = append(small, fmt.Sprintf("%s=%v", key, item))
			}
		}
	}
	_, _ = fmt.Fprintf(w, "{%s}\n%s", strings.Join(small, " "), &rest)
}

func compare(t *testing.T, file, got string) {
	t.Helper()
	file = filepath.Join("testdata", file)
	if *update {
		check(t, os.WriteFile(file, []byte(got), 0o644))
		return
	}
	pinned, err := os.ReadFile(file)
	check(t, err)
	want := strings.Split(string(pinned)+"(the end)", "\n")
	for i, line := range strings.Split(got+"(the end)", "\n") {
		if line != want[i] {
			t.Errorf("%s differs from line %d on. Run with -update and read git diff.\n got: %s\nwant: %s", file, i+1, line, want[i])
			return
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
