package nettrace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
)

func TestEverythingSurvives(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			src := randomRecording(seed, 200)
			got, r := readFile(t, src.file(t))
			want := src.events()
			sameRecords(t, got, want)
			if !reflect.DeepEqual(r.Info(), src.last) || r.Warning() != "" {
				t.Errorf("info = %+v with warning %q, want %+v", r.Info(), r.Warning(), src.last)
			}

			// Consumers key caches by schema pointers, and know Lost and End by theirs.
			forth := map[*event.Schema]*event.Schema{event.LostSchema: event.LostSchema, event.EndSchema: event.EndSchema}
			for i := range want {
				if known, ok := forth[want[i].Schema]; ok && known != got[i].Schema {
					t.Fatalf("record %d has a second pointer for %+v", i, known)
				}
				forth[want[i].Schema] = got[i].Schema
			}
		})
	}
}

func TestEveryKindIsStored(t *testing.T) {
	for k := event.KindBool; k <= event.KindStruct; k++ {
		if typeCode(k, false) == 0 {
			t.Errorf("%v has no type code", k)
		}
	}
}

func TestInfoIsKnownBeforeTheFirstRecord(t *testing.T) {
	src := randomRecording(1, 20)
	r, err := NewReader(bytes.NewReader(src.file(t)))
	if err != nil || !reflect.DeepEqual(r.Info(), src.first) {
		t.Fatalf("info = %+v, %v; want %+v", r.Info(), err, src.first)
	}
}

func TestEmptyRecording(t *testing.T) {
	if got, r := readFile(t, new(recording).file(t)); len(got) != 0 || r.Warning() != "" {
		t.Errorf("got %d records and the warning %q", len(got), r.Warning())
	}
}

func TestLargestPayloads(t *testing.T) {
	src := &recording{}
	for i, typ := range []event.Type{
		{Kind: event.KindString}, {Kind: event.KindBytes}, {Kind: event.KindSlice, Elem: &event.Type{Kind: event.KindBool}},
	} {
		src.records = append(src.records, event.Record{
			Schema: &event.Schema{Provider: "p", Name: "e", Fields: []event.Field{{Name: "f", Type: typ}}}, Seq: uint64(i + 1),
			Payload: event.AppendString(nil, strings.Repeat("\x01", event.MaxPayload-2)),
		})
	}
	file := src.file(t)
	got, _ := readFile(t, file)
	sameRecords(t, got, src.records)
	for _, row := range foreignView(t, file).rows {
		if len(row.payload) >= 32<<10 {
			t.Errorf("a payload of %d bytes is more than TraceEvent decodes", len(row.payload))
		}
	}
}

func TestSchemaTooLargeToDescribe(t *testing.T) {
	huge := &event.Schema{Provider: "Shop", Name: "Huge"}
	for i := range 9000 {
		huge.Fields = append(huge.Fields, event.Field{Name: fmt.Sprint("field", i), Type: event.Type{Kind: event.KindUint8}})
	}
	src := &recording{records: []event.Record{{Schema: huge, Seq: 1, Time: epoch, Payload: make([]byte, 9000)}, order(2)}}
	got, r := readFile(t, src.file(t))
	sameRecords(t, got[1:], src.records[1:])
	if notes := r.Info().Notes; !got[0].Cut || got[0].Schema.Name != "Huge" || len(notes) != 1 || !strings.Contains(notes[0].Text, "Shop/Huge") {
		t.Errorf("got %+v with the notes %q", got[0], notes)
	}
}

func TestThreeFieldEventIsSmall(t *testing.T) {
	src := &recording{}
	for n := range 10_000 {
		src.records = append(src.records, order(n+1))
	}
	if each := len(src.file(t)) / len(src.records); each > 53 {
		t.Errorf("an event takes %d bytes, more than .NET's 53", each)
	}
}

// repeater gives n records made by a function.
type repeater struct {
	n, at int
	make  func(i int, r *event.Record)
	r     event.Record
}

func (s *repeater) Info() event.Info { return event.Info{} }

func (s *repeater) Next() (*event.Record, error) {
	if s.at == s.n {
		return nil, io.EOF
	}
	s.at++
	s.make(s.at, &s.r)
	return &s.r, nil
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	r := order(1)
	r.Stack, r.Labels, r.Activity = &event.Stack{Frames: []event.Frame{{Func: "f"}}}, []event.Label{{Key: "k", Value: "v"}}, 7
	const n = 100_000
	var file bytes.Buffer
	file.Grow(64 * n)
	writing := testing.AllocsPerRun(1, func() {
		file.Reset()
		if err := Write(&file, &repeater{n: n, make: func(_ int, to *event.Record) { *to = r }}); err != nil {
			t.Fatal(err)
		}
	})
	reading := testing.AllocsPerRun(1, func() {
		in, err := NewReader(bytes.NewReader(file.Bytes()))
		for err == nil {
			_, err = in.Next()
		}
	})
	if writing > n/100 || reading > n/100 {
		t.Errorf("%v allocations to write and %v to read %d events", writing, reading, n)
	}
}

// Each case defines several times what the tables may hold.
func TestMemoryIsBounded(t *testing.T) {
	padding := strings.Repeat("x", 1000)
	deep := make([]event.Frame, 100)
	for name, c := range map[string]repeater{
		"stacks": {n: 12_000, make: func(i int, r *event.Record) {
			frames := append([]event.Frame{{Line: i % 200}, {Line: i / 200}}, deep...)
			*r = event.Record{Schema: cpuSchema, Payload: le.AppendUint64(nil, 1e6), Time: epoch + int64(i), Stack: &event.Stack{Frames: frames}}
		}},
		"labels and activities": {n: 60_000, make: func(i int, r *event.Record) {
			*r = order(i)
			r.Activity, r.Labels = uint64(i), []event.Label{{Key: "request", Value: fmt.Sprint(padding, i)}}
		}},
		"schemas": {n: 6_000, make: func(i int, r *event.Record) {
			*r = order(i)
			r.Schema = &event.Schema{Provider: "Shop", Name: fmt.Sprint(i, padding), Fields: orderSchema.Fields}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			pr, pw := io.Pipe()
			defer pr.Close()
			written := c
			go func() { pw.CloseWithError(Write(pw, &written)) }()
			in, err := NewReader(pr)
			if err != nil {
				t.Fatal(err)
			}
			before := liveHeap()
			for i := 1; i <= c.n; i++ {
				got, err := in.Next()
				if err != nil {
					t.Fatal(err)
				}
				if i%97 == 0 {
					c.make(i, &c.r)
					sameRecords(t, []event.Record{*got}, []event.Record{c.r})
				}
				if i%(c.n/5) == 0 {
					if grown := liveHeap() - before; grown > 4*tableBudget {
						t.Fatalf("writer and reader hold %d MiB after %d records", grown>>20, i)
					}
				}
			}
			if _, err := in.Next(); !errors.Is(err, io.EOF) || in.Warning() != "" {
				t.Errorf("the end is %v, %q", err, in.Warning())
			}
		})
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// flushLog keeps what had been written at each Flush.
type flushLog struct {
	bytes.Buffer
	flushed [][]byte
}

func (f *flushLog) Flush() error {
	f.flushed = append(f.flushed, bytes.Clone(f.Bytes()))
	return nil
}

func TestPauseWritesOutEverything(t *testing.T) {
	src := &recording{records: []event.Record{{}, order(1), order(2), {}, order(3)}, first: event.Info{Name: "live"}}
	var out flushLog
	if err := Write(&out, src); err != nil || len(out.flushed) != 2 {
		t.Fatalf("%d flushes, %v", len(out.flushed), err)
	}
	if _, r := readFile(t, out.flushed[0]); r.Info().Name != "live" {
		t.Errorf("the first flush gave %+v", r.Info())
	}
	got, _ := readFile(t, out.flushed[1])
	sameRecords(t, got, src.records[1:3])
}

func TestFailedSourceLeavesTheFileOpen(t *testing.T) {
	src := &recording{records: []event.Record{order(1)}, fail: errors.New("gone")}
	var file bytes.Buffer
	if err := Write(&file, src); !errors.Is(err, src.fail) {
		t.Fatal(err)
	}
	got, r := readFile(t, file.Bytes())
	if sameRecords(t, got, src.records); r.Warning() == "" {
		t.Error("the file passes for whole")
	}
}

func TestFailedDestinationStopsTheWork(t *testing.T) {
	pr, pw := io.Pipe()
	pr.Close()
	src := &repeater{n: 1e6, make: func(i int, r *event.Record) { *r = order(i) }}
	if err := Write(pw, src); !errors.Is(err, io.ErrClosedPipe) || src.at > batchSize {
		t.Errorf("%v after %d records", err, src.at)
	}
}
