package nettrace_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/nettrace"
)

func convert(t *testing.T, name string, src event.Reader) string {
	t.Helper()
	format, err := export.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := format.Write(&out, src, export.Options{}); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return out.String()
}

func open(t *testing.T, file []byte) *nettrace.Reader {
	t.Helper()
	r, err := nettrace.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestSameNDJSONThroughAFile(t *testing.T) {
	for seed := uint64(1000); seed < 1100; seed++ {
		var file bytes.Buffer
		if err := nettrace.Write(&file, nettrace.RandomRecording(seed, 200)); err != nil {
			t.Fatal(err)
		}
		direct := strings.Split(convert(t, "ndjson", nettrace.RandomRecording(seed, 200)), "\n")
		stored := strings.Split(convert(t, "ndjson", open(t, file.Bytes())), "\n")
		if len(direct) < 100 || len(stored) != len(direct) {
			t.Fatalf("seed %d: %d lines directly, %d through a file", seed, len(direct), len(stored))
		}
		for i := range direct {
			if stored[i] != direct[i] {
				t.Fatalf("seed %d:\ndirectly %s\n  stored %s", seed, direct[i], stored[i])
			}
		}
	}
}
