package nettrace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// smallRecording has several blocks of every kind in a few kilobytes.
func smallRecording() *recording {
	src := &recording{first: event.Info{Start: epoch, End: epoch + 1e9}}
	for n := 1; n <= 12; n++ {
		r := order(n)
		r.Stack = &event.Stack{Frames: []event.Frame{{Func: "f", Line: n / 4}}}
		r.Labels = []event.Label{{Key: "k", Value: fmt.Sprint(n / 4)}}
		if src.records = append(src.records, r); n%3 == 0 {
			src.records = append(src.records, event.Record{})
		}
	}
	src.last = src.first
	return src
}

// dotnet/runtime#49080: a crash ruined the file.
func TestCutAtAnyByte(t *testing.T) {
	src := smallRecording()
	file, all := src.file(t), src.events()
	v := foreignView(t, file)
	for cut := range len(file) {
		whole := 0
		for _, batch := range v.batches {
			if batch[0] <= cut {
				whole = len(slices.DeleteFunc(slices.Clone(v.rows[:batch[1]]), func(r viewRow) bool { return r.provider != "Shop" }))
			}
		}
		got, r := readFile(t, file[:cut])
		sameRecords(t, got, all[:whole])
		info := r.Info()
		if !strings.Contains(r.Warning(), "cut short") || !slices.Contains(event.Texts(info.Notes), r.Warning()) {
			t.Fatalf("cut at %d: warning %q, notes %q", cut, r.Warning(), info.Notes)
		}
		if whole > 0 && whole < len(all) && info.End != all[whole-1].Time {
			t.Fatalf("cut at %d: the recording claims to reach %d", cut, info.End)
		}
	}
}

func TestRewritingRepairsACutFile(t *testing.T) {
	file := smallRecording().file(t)
	cut := file[:len(file)*3/4]
	want, first := readFile(t, cut)
	in, err := NewReader(bytes.NewReader(cut))
	if err != nil {
		t.Fatal(err)
	}
	var repaired bytes.Buffer
	if err := Write(&repaired, in); err != nil {
		t.Fatal(err)
	}
	got, r := readFile(t, repaired.Bytes())
	sameRecords(t, got, want)
	if len(got) == 0 || r.Warning() != "" || !slices.Contains(event.Texts(r.Info().Notes), first.Warning()) {
		t.Errorf("%d records, warning %q, notes %q", len(got), r.Warning(), r.Info().Notes)
	}
}

func TestZerosAfterAPowerCut(t *testing.T) {
	file := smallRecording().file(t)
	end := foreignView(t, file).batches[1][0]
	if got, r := readFile(t, append(file[:end:end], make([]byte, 4096)...)); len(got) != 6 || r.Warning() == "" {
		t.Errorf("%d records, warning %q", len(got), r.Warning())
	}
}

func TestKilledWriter(t *testing.T) {
	const variable, promised = "NETTRACE_TEST_OUTPUT", 20_000
	if path := os.Getenv(variable); path != "" {
		f, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Fatal(Write(f, &repeater{n: 2e7, make: func(i int, r *event.Record) {
			if *r = order(i); i == promised+batchSize {
				fmt.Println("written")
			}
		}}))
	}
	path := filepath.Join(t.TempDir(), "killed.nettrace")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledWriter$")
	child.Env = append(os.Environ(), variable+"="+path)
	out, err := child.StdoutPipe()
	if err = errors.Join(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	_, err = bufio.NewReader(out).ReadString('\n')
	if err = errors.Join(err, child.Process.Kill()); err != nil || child.Wait() == nil {
		t.Fatalf("the writer was not killed at work: %v", err)
	}

	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	got, r := readFile(t, file)
	if len(got) < promised || r.Warning() == "" {
		t.Fatalf("%d records, warning %q", len(got), r.Warning())
	}
	sameRecords(t, got[len(got)-1:], []event.Record{order(len(got))})
}

// No flipped bit may pass unremarked, or give a record that was never written.
func TestAnyDamageIsNoticed(t *testing.T) {
	src := smallRecording()
	file, all := src.file(t), src.events()
	for at := range file {
		damaged := bytes.Clone(file)
		damaged[at] ^= 1 << (at % 8)
		r, err := NewReader(bytes.NewReader(damaged))
		if err == nil {
			var got []event.Record
			got, err = drain(r)
			sameRecords(t, got, all[:len(got)])
		}
		if err == nil && r.Warning() == "" || err != nil && fault.KindOf(err) != fault.Invalid {
			t.Fatalf("damage at byte %d of %d gave %v", at, len(file), err)
		}
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	file := string(smallRecording().file(t))
	for _, c := range []struct{ name, content, want string }{
		{"text", "hello", "not a NetTrace file"},
		{"pprof", "\x1f\x8b\x08\x00\x00\x00\x00\x00", "pprof"},
		{"ndjson", `{"seq":1,"time":"2026-01-01T00:00:00Z"}`, "JSON"},
		{"page", "<!doctype html>", "web page"},
		{"version 5", "Nettrace\x14\x00\x00\x00!FastSerialization.1", "dotnet-trace"},
		{"version 7", file[:12] + "\x07" + file[13:], "newer diagpipe"},
		{"another writer's", strings.Replace(file, layoutKey, "someone.elses.k", 1), "not written by diagpipe"},
		{"layout 2", strings.Replace(file, layoutKey+"\x011", layoutKey+"\x012", 1), "layout version 2"},
	} {
		_, err := NewReader(strings.NewReader(c.content))
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.name, err, c.want)
		}
	}
}

func TestReadErrorIsNotACut(t *testing.T) {
	file, broken := smallRecording().file(t), errors.New("disk on fire")
	r, err := NewReader(io.MultiReader(bytes.NewReader(file[:len(file)/2]), iotest.ErrReader(broken)))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := drain(r); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

// headerOf returns a file up to the end of its trace block.
func headerOf(file []byte) []byte { return slices.Clip(file[:24+le.Uint32(file[20:])&maxBlockSize]) }

func TestFalseLengthCostsNoMemory(t *testing.T) {
	file := append(headerOf(smallRecording().file(t)), 0xFF, 0xFF, 0xFF, blockEvents, 1, 2, 3)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	readFile(t, file)
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 1<<20 {
		t.Errorf("reading %d bytes allocated %d", len(file), spent)
	}
}

func TestEndlessTablesAreRefused(t *testing.T) {
	const count = 1 << 20 // empty stacks: four bytes each in the file, far more in memory
	head := le.AppendUint32(le.AppendUint32(nil, 1), count)
	r, err := NewReader(bytes.NewReader(appendBlock(headerOf(smallRecording().file(t)), blockStacks, head, make([]byte, 4*count))))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := drain(r); err == nil || !strings.Contains(err.Error(), "tables") {
		t.Errorf("got %v", err)
	}
}

// What a later release may add without a new layout version.
func TestAdditionsArePassedOver(t *testing.T) {
	var file bytes.Buffer
	w := newWriter(&file)
	w.begin(event.Info{}, nil)
	w.out = appendBlock(w.out, 0x55, nil, []byte("a new kind of block"))
	w.foreignRow(&foreignType{provider: "new", name: "Row"}, rowHeader{thread: captureThread}, []byte("anything"))
	id := w.addMetadata(func(b []byte, id uint64) []byte {
		row := appendMetadata(nil, id, id, roleEvent, orderSchema, extraActivity|extraCut)
		row = bytes.Replace(row, []byte("diag.cut"), []byte("diag.new"), 1)
		return append(b, bytes.Replace(row, []byte("int64 string"), []byte("money string"), 1)...)
	})
	want := order(1)
	want.Activity = 7
	payload := newPlan(orderSchema.Fields).encode(nil, &scanner{rest: want.Payload})
	w.row(rowHeader{metadata: id, thread: captureThread, time: want.Time}, (extraActivity|extraCut).encode(payload, &want))

	longer := *event.LostSchema
	longer.Fields = append(slices.Clip(longer.Fields), orderSchema.Fields[0])
	lost := event.NewLost(2, want.Time, 1, event.CauseDropped)
	w.record(&event.Record{Schema: &longer, Seq: 2, Time: lost.Time, Payload: le.AppendUint64(lost.Payload, 9)})
	w.end(event.Info{})

	got, _ := readFile(t, file.Bytes())
	sameRecords(t, got[:1], []event.Record{want})
	if count, cause := got[1].Lost(); count != 1 || cause != event.CauseDropped {
		t.Errorf("a Lost with one more field reads as %d, %q", count, cause)
	}
}

// Whatever the reader accepts must be whole payloads, and must survive rewriting.
func FuzzReader(f *testing.F) {
	f.Add(smallRecording().file(f))
	for seed := range uint64(4) {
		f.Add(randomRecording(seed, 8).file(f))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := NewReader(bytes.NewReader(file))
		if err != nil {
			return
		}
		r.skipSums = true
		records, err := drain(r)
		if err != nil && fault.KindOf(err) != fault.Invalid {
			t.Fatalf("an error of no kind: %v", err)
		}
		again, _ := readFile(t, (&recording{records: records}).file(t))
		if len(again) != len(records) {
			t.Fatalf("%d records became %d", len(records), len(again))
		}
		for i, rec := range records {
			if again[i].Seq != rec.Seq || again[i].Time != rec.Time || !rec.Cut && !again[i].Cut && !bytes.HasPrefix(rec.Payload, again[i].Payload) {
				t.Fatalf("record %d changed from %+v to %+v", i, rec, again[i])
			}
		}
	})
}
