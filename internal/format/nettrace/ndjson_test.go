package nettrace_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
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

func sameLines(t *testing.T, direct, stored string) {
	t.Helper()
	want, got := strings.Split(direct, "\n"), strings.Split(stored, "\n")
	if len(want) < 100 || len(got) != len(want) {
		t.Fatalf("%d lines directly, %d through a file", len(want), len(got))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("directly %s\n  stored %s", want[i], got[i])
		}
	}
}

func store(t *testing.T, src event.Reader) *nettrace.Reader {
	t.Helper()
	var file bytes.Buffer
	if err := nettrace.Write(&file, src); err != nil {
		t.Fatal(err)
	}
	return open(t, file.Bytes())
}

func TestRandomSchemasGiveTheSameNDJSON(t *testing.T) {
	for seed := uint64(1000); seed < 1050; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			sameLines(t, convert(t, "ndjson", nettrace.RandomRecording(seed, 200)), convert(t, "ndjson", store(t, nettrace.RandomRecording(seed, 200))))
		})
	}
}

type part struct {
	Name  string
	Flags []bool
	Err   error
}

type everything struct {
	Bool   bool
	Int8   int8
	Uint   uint64
	Single float32
	Double float64
	Bytes  []byte
	At     time.Time
	Took   time.Duration
	Parts  []part
	Text   string
}

var (
	provider = eventpipe.NewProvider("Random")
	plain    = eventpipe.NewEvent[everything](provider, "Plain", eventpipe.Options{Stack: true})
	spans    = eventpipe.NewActivity[part](provider, "Span", eventpipe.Options{})
)

func TestLiveSessionGivesTheSameNDJSON(t *testing.T) {
	sessions := session.NewStore(session.Options{})
	defer sessions.Close()
	sess, err := sessions.Start(session.Config{Filters: []pipe.Filter{{Name: "Random"}}})
	if err != nil {
		t.Fatal(err)
	}
	live := sess.Read(t.Context(), event.ReadOptions{Follow: true})
	filed := sess.Read(t.Context(), event.ReadOptions{Follow: true})
	defer live.Close()
	defer filed.Close()
	go func() {
		defer sess.Stop(session.ReasonStopped)
		text, bits := nettrace.RandomValues(1)
		for i := range 500 {
			p := part{Name: text(), Flags: []bool{i%2 == 0, true}, Err: errors.New(text())}
			ctx, span := spans.Start(t.Context(), p)
			plain.WriteContext(ctx, everything{
				Bool: i%3 == 0, Int8: int8(bits()), Uint: bits(), Single: math.Float32frombits(uint32(bits())), Double: math.Float64frombits(bits()),
				Bytes: []byte(text()), At: time.Unix(0, int64(bits())), Took: time.Duration(bits()), Parts: []part{p, {}}[:i%3],
				Text: strings.Repeat(text(), 1+i%50/49*event.MaxPayload), // now and then too long
			})
			if i%4 == 0 {
				span.Fail(errors.New(text()))
			}
			span.End()
		}
	}()
	direct := convert(t, "ndjson", live)
	sameLines(t, direct, convert(t, "ndjson", store(t, filed)))
}
