package nettrace_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/export"
)

var update = flag.Bool("update", false, "write what is expected of golden recordings that have no expectation yet")

const goldenDir = "../../../testdata"

// expectation is what a golden recording's release read from it: a line for what
// NDJSON does not show, then the NDJSON.
func expectation(t *testing.T, file []byte) string {
	r := open(t, file)
	attachments, inlined := sha256.New(), 0
	keywords, topics, code := map[string]string{}, []string{}, map[string]any{}
	for {
		rec, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		keywords[rec.Schema.Provider+"/"+rec.Schema.Name] = fmt.Sprintf("%#x", rec.Schema.Keywords)
		if rec.Schema.Bulk {
			attachments.Write(rec.Payload)
		}
		for i := 0; rec.Stack != nil && i < len(rec.Stack.Frames); i++ {
			if rec.Stack.Frames[i].Inlined {
				inlined++
			}
			if _, seen := code[rec.Stack.Frames[i].Func]; !seen && rec.Stack.Code != nil && strings.HasPrefix(rec.Stack.Frames[i].Func, "main.") {
				code[rec.Stack.Frames[i].Func] = rec.Stack.Code[i]
			}
		}
	}
	for _, note := range r.Info().Notes {
		topics = append(topics, note.Topic)
	}
	head, err := json.Marshal(map[string]any{
		"topics": topics, "code": code,
		"info": r.Info(), "warning": r.Warning(), "when": r.Tag("when"), "keywords": keywords,
		"inlinedFrames": inlined, "attachments": fmt.Sprintf("%x", attachments.Sum(nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(head) + "\n" + convert(t, "ndjson", open(t, file))
}

// covers reports whether got says all that want does. A later release may add keys.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, ok := got.(map[string]any)
		for key := range want {
			value, has := got[key]
			ok = ok && has && covers(value, want[key])
		}
		return ok
	case []any:
		got, ok := got.([]any)
		ok = ok && len(got) == len(want)
		for i := range want {
			ok = ok && covers(got[i], want[i])
		}
		return ok
	}
	return got == want
}

func decodeLine(t *testing.T, line string) (v any) {
	d := json.NewDecoder(strings.NewReader(line))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatalf("%v: %s", err, line)
	}
	return v
}

func golden(t *testing.T, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(goldenDir, name))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestGoldenRecordings(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(goldenDir, "*.nettrace"))
	if err != nil || len(paths) < 4 {
		t.Fatalf("found only %v, %v", paths, err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".nettrace")
		t.Run(name, func(t *testing.T) {
			text := expectation(t, golden(t, name+".nettrace"))
			expected := filepath.Join(goldenDir, name+".ndjson")
			if _, err := os.Stat(expected); err != nil && *update {
				if err := os.WriteFile(expected, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			got := strings.Split(strings.TrimSpace(text), "\n")
			want := strings.Split(strings.TrimSpace(string(golden(t, name+".ndjson"))), "\n")
			if len(got) != len(want) {
				t.Fatalf("%d lines, want %d", len(got), len(want))
			}
			for i := range want {
				if !covers(decodeLine(t, got[i]), decodeLine(t, want[i])) {
					t.Fatalf("line %d:\n got %s\nwant %s", i+1, got[i], want[i])
				}
			}
		})
	}
}

func TestGoldenRecordingsConvert(t *testing.T) {
	for _, format := range export.Formats() {
		name := "1-events.nettrace"
		if format.Name == "gotrace" {
			name = "1-capture.nettrace"
		}
		if convert(t, format.Name, open(t, golden(t, name))) == "" {
			t.Errorf("%s of %s is empty", format.Name, name)
		}
	}
	for name, phrase := range map[string]string{"1-events.nettrace": "main.computeTax", "1-wall.nettrace": "main.refreshRates"} {
		if got := convert(t, "folded", open(t, golden(t, name))); !strings.Contains(got, phrase) {
			t.Errorf("the profile of %s lacks %s:\n%s", name, phrase, got)
		}
	}
}
