package main

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// sampleFile moves to a new folder that holds t.nettrace: 20 s of samples in many
// blocks, the last second's in another function.
func sampleFile(t *testing.T) []byte {
	t.Chdir(t.TempDir())
	early, late := et.Stack("main.early", "main.main"), et.Stack("main.late\x1b[2J", "main.main")
	var b bytes.Buffer
	if err := nettrace.Write(&b, et.Generate(20_000, func(i int) event.Record {
		switch {
		case i%1000 == 500:
			return event.Record{}
		case i < 18_999:
			return et.CPU(time.Millisecond, early)
		}
		return et.CPU(time.Millisecond, late)
	})); err != nil {
		t.Fatal(err)
	}
	writeFile(t, "t.nettrace", b.Bytes())
	return b.Bytes()
}

func TestConvert(t *testing.T) {
	data := sampleFile(t)
	diagpipe(t, "convert", "--format", "Speedscope", "t.nettrace").want(0, "Wrote t.speedscope.json")
	diagpipe(t, "convert", "t.nettrace", "-o", "g.html").want(0, "(html,")
	diagpipe(t, "convert", "t.nettrace", "-f=nettrace").want(0)
	wantFiles(t, "g.html", "t.converted.nettrace", "t.nettrace", "t.speedscope.json")

	if got := diagpipe(t, "convert", "t.nettrace", "-f", "folded", "-o", "-", "--last", "1s").want(0); got != `main.main;main.late\x1b[2J 1000000000`+"\n" {
		t.Errorf("the last second is %q", got)
	}
	start(t, bytes.NewReader(data), "convert", "-", "-f", "folded").want(0, "main.early 18980000000")
	start(t, bytes.NewReader(data), "convert", "-", "-f", "folded", "--last=1s").want(0, `late\x1b[2J 1000000000`)
	diagpipe(t, "report", "t.nettrace", "topN", "-n", "1", "--inclusive").want(0, "100.00%  main.main", "2 more")
	diagpipe(t, "report", "t.nettrace", "--where", "go.cpu/Sampel").want(0, `did you mean "go.cpu/Sample"`)
	diagpipe(t, "tail", "t.nettrace", "--last", "1ms", "--stacks").want(0, "go.cpu/Sample weight=1000000\n    main.late\\x1b[2J /src/app.go:10")
}

// dotnet/runtime#49080: a crash ruined the file.
func TestConvertRepairsACutFile(t *testing.T) {
	data := sampleFile(t)
	writeFile(t, "cut.nettrace", data[:len(data)/2])
	diagpipe(t, "convert", "cut.nettrace", "-o", "whole.nettrace").want(0, "warning:")
	want := diagpipe(t, "convert", "cut.nettrace", "-f", "ndjson", "-o", "-").want(0, "warning:", "main.early")
	repaired := diagpipe(t, "convert", "whole.nettrace", "-f", "ndjson", "-o", "-")
	if got := repaired.want(0); got != want || repaired.stderr.String() != "" {
		t.Errorf("the repaired file gives %d bytes, not %d, and says %q", len(got), len(want), &repaired.stderr)
	}
}

func TestConvertDestroysNothing(t *testing.T) {
	data := sampleFile(t)
	damaged := bytes.Clone(data)
	damaged[len(data)/2] ^= 0x55
	writeFile(t, "damaged", damaged)
	writeFile(t, "out.ndjson", []byte("an earlier result, which is not a recording"))
	if err := os.Link("t.nettrace", "link"); err != nil {
		t.Fatal(err)
	}

	diagpipe(t, "convert", "damaged", "-o", "out.ndjson").want(exitFailed, "--salvage")
	diagpipe(t, "convert", "missing", "-o", "out.ndjson").want(exitFailed, "missing")
	diagpipe(t, "convert", "out.ndjson", "-f", "top").want(exitFailed, "out.ndjson")
	diagpipe(t, "convert", "t.nettrace", "-f", "top", "--mode", "wall", "-o", "out.ndjson").want(exitFailed, "no wall samples")
	diagpipe(t, "convert", "t.nettrace", "-f", "top", "-o", "link").want(exitUsage, "both the input and the output")
	diagpipe(t, "convert", "t.nettrace", "-f", "top", "-o", "no/such/folder").want(exitFailed, "cannot write no/such/folder")

	wantFiles(t, "damaged", "link", "out.ndjson", "t.nettrace")
	if !bytes.Equal(readFile(t, "link"), data) || !strings.HasPrefix(string(readFile(t, "out.ndjson")), "an earlier") {
		t.Error("a file was changed")
	}
	diagpipe(t, "convert", "damaged", "-f", "top", "-o", "-", "--salvage").want(0, "main.early", "ends early")
}
