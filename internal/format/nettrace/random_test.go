package nettrace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

const epoch = int64(1_790_000_000_123_456_789)

// recording is a source held in memory. A record with no schema stands for a pause.
type recording struct {
	records     []event.Record
	first, last event.Info // before and at io.EOF
	fail        error      // in place of io.EOF
	at          int
}

func (s *recording) Next() (*event.Record, error) {
	switch s.at++; {
	case s.at > len(s.records) && s.fail != nil:
		return nil, s.fail
	case s.at > len(s.records):
		return nil, io.EOF
	case s.records[s.at-1].Schema == nil:
		return nil, event.ErrIdle
	}
	return &s.records[s.at-1], nil
}

func (s *recording) Info() event.Info {
	if s.at > len(s.records) {
		return s.last
	}
	return s.first
}

func (s *recording) rewound() *recording {
	again := *s
	again.at = 0
	return &again
}

func (s *recording) events() []event.Record {
	return slices.DeleteFunc(slices.Clone(s.records), func(r event.Record) bool { return r.Schema == nil })
}

func (s *recording) file(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, s.rewound()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// drain returns the records up to the end or an error.
func drain(r event.Reader) (records []event.Record, err error) {
	for {
		rec, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		kept := *rec
		kept.Payload = append([]byte{}, rec.Payload...)
		records = append(records, kept)
	}
}

func readFile(t testing.TB, file []byte) ([]event.Record, *Reader) {
	t.Helper()
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	records, err := drain(r)
	if err != nil {
		t.Fatal(err)
	}
	return records, r
}

func sameRecords(t testing.TB, got, want []event.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d:\n got %+v of %+v\nwant %+v of %+v", i, got[i], got[i].Schema, want[i], want[i].Schema)
		}
	}
}

var (
	orderSchema = &event.Schema{Provider: "Shop", Name: "OrderPlaced", Level: event.Informational, Fields: []event.Field{
		{Name: "ID", Type: event.Type{Kind: event.KindInt64}},
		{Name: "sku", Type: event.Type{Kind: event.KindString}},
		{Name: "Total", Type: event.Type{Kind: event.KindFloat64}},
	}}
	cpuSchema  = sampleSchema("go.cpu", event.MeasureCPU)
	wallSchema = sampleSchema("go.wall", event.MeasureWall)
	bulkSchema = &event.Schema{Provider: "go.sched", Name: "Trace", Bulk: true, Fields: []event.Field{
		{Name: "data", Type: event.Type{Kind: event.KindBytes}},
	}}
)

func sampleSchema(provider string, m event.Measure) *event.Schema {
	return &event.Schema{Provider: provider, Name: "Sample", Role: event.RoleSample, Measure: m, Level: event.Informational, Fields: []event.Field{
		{Name: "weight", Type: event.Type{Kind: event.KindDuration}},
	}}
}

func order(n int) event.Record {
	payload := event.AppendString(le.AppendUint64(nil, uint64(n)), "sku-1234")
	return event.Record{Schema: orderSchema, Seq: uint64(n), Time: epoch + int64(n)*300, Payload: le.AppendUint64(payload, math.Float64bits(9.5))}
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) sometimes() bool { return g.IntN(4) == 0 }

func (g generator) text() string {
	var b strings.Builder
	for range g.IntN(5) {
		switch g.IntN(4) {
		case 0:
			b.WriteRune(g.Int32N(0x110000))
		case 1:
			b.WriteByte(byte(g.Uint32()))
		default:
			b.WriteString(pick(g, "\x00", "a", "é", "日本", "😀", "\ufffd", "\uffff", "\U00010000", "\xed\xa0\x80", "\xed\xb0\x80", "\xf0\x9f",
				"\n", `"`, ";", " ", "\x1b[2J", "</script>", "diag.seq", "diag.cut", "Start"))
		}
	}
	return b.String()
}

func (g generator) bits() uint64 {
	return pick(g, 0, 1, math.MaxUint64, math.MaxInt64, 1<<63, 1<<31, 0x7FC00001, 0x7F800000,
		math.Float64bits(math.NaN()), math.Float64bits(math.Inf(-1)), g.Uint64(), g.Uint64N(1000))
}

func (g generator) fields(least, depth int) (fields []event.Field) {
	for i := range least + g.IntN(5) {
		fields = append(fields, event.Field{Name: fmt.Sprint(g.text(), i), Type: g.typ(depth)})
	}
	if g.sometimes() { // a user's field may have the name and type of an extra
		fields = append(fields, event.Field{Name: "diag.cut", Type: event.Type{Kind: event.KindBool}})
	}
	return fields
}

func (g generator) typ(depth int) event.Type {
	last := event.KindStruct
	if depth == 3 {
		last = event.KindError
	}
	t := event.Type{Kind: 1 + event.Kind(g.IntN(int(last)))}
	if depth < 3 && g.IntN(8) == 0 {
		t.Kind = pick(g, event.KindSlice, event.KindStruct)
	}
	switch t.Kind {
	case event.KindSlice:
		t.Elem = new(g.typ(depth + 1))
	case event.KindStruct:
		t.Fields = g.fields(1, depth+1)
	}
	return t
}

func (g generator) value(b []byte, t *event.Type) []byte {
	switch t.Kind {
	case event.KindBool:
		return append(b, byte(g.IntN(2)))
	case event.KindTime:
		return le.AppendUint32(le.AppendUint64(b, g.bits()), g.Uint32N(1e9))
	case event.KindString, event.KindBytes:
		return event.AppendString(b, g.text())
	case event.KindJSON:
		return event.AppendString(b, pick(g, `{"a":[1,"é"]}`, g.text()))
	case event.KindError:
		if text := g.text(); !g.sometimes() {
			return append(binary.AppendUvarint(b, uint64(len(text))+1), text...)
		}
		return append(b, 0)
	case event.KindSlice:
		n := g.IntN(4)
		b = append(b, byte(n))
		for range n {
			b = g.value(b, t.Elem)
		}
		return b
	case event.KindStruct:
		for i := range t.Fields {
			b = g.value(b, &t.Fields[i].Type)
		}
		return b
	}
	return append(b, le.AppendUint64(nil, g.bits())[:t.Kind.Width()]...)
}

func (g generator) stack() *event.Stack {
	frames := make([]event.Frame, g.IntN(6))
	for i := range frames {
		frames[i] = event.Frame{Func: pick(g, "main.f", g.text()), File: pick(g, "f.go", g.text()), Line: pick(g, 0, 7, -1, math.MaxInt32), Inlined: g.sometimes()}
	}
	stack := &event.Stack{Frames: frames}
	if len(frames) > 0 && g.sometimes() {
		mapping := &event.Mapping{Start: g.Uint64(), Limit: g.Uint64(), Offset: g.Uint64(), File: g.text(), BuildID: g.text(), Main: g.sometimes()}
		stack.Code = make([]event.Code, len(frames))
		for i := range 1 + g.IntN(len(frames)) {
			stack.Code[i] = event.Code{Address: g.Uint64() | 1, Mapping: pick(g, mapping, nil), StartLine: pick(g, 0, 5, -1), Symbol: pick(g, "", g.text())}
		}
	}
	return stack
}

func (g generator) decorate(r *event.Record, stacks []*event.Stack) {
	r.Cut = g.sometimes()
	if g.sometimes() {
		r.Start = pick(g, r.Time, r.Time-g.Int64N(1e9), r.Time+5, int64(g.bits()))
	}
	if g.sometimes() {
		r.Activity = g.bits()
	}
	if g.sometimes() {
		r.Ends, r.Parent, r.Duration, r.Failure = true, g.bits(), time.Duration(g.bits()), g.text()
	}
	if g.sometimes() || r.Schema.IsSample() {
		r.Stack = pick(g, pick(g, stacks...), pick(g, stacks...), g.stack())
	}
	for i := 0; g.sometimes(); i++ {
		r.Labels = append(r.Labels, event.Label{Key: fmt.Sprint(i, g.text()), Value: g.text()})
	}
}

// randomRecording makes a recording of about n records that uses all of the model.
func randomRecording(seed uint64, n int) *recording {
	g := generator{rand.New(rand.NewPCG(seed, 1))}
	schemas := []*event.Schema{cpuSchema, wallSchema}
	for range 6 {
		schemas = append(schemas, &event.Schema{
			Provider: pick(g, "Shop", "Universal.System", "diagpipe", g.text()), Name: pick(g, "Log", "Frame", g.text()),
			Level: event.Level(1 + g.IntN(5)), Keywords: g.bits(), Fields: g.fields(0, 1),
		})
	}
	stacks := []*event.Stack{g.stack(), g.stack(), g.stack()}
	s := &recording{first: event.Info{
		Name: g.text(), Providers: g.text(), Start: epoch, Notes: []event.Note{{Topic: g.text(), Text: g.text()}},
		Taken: []event.Taken{{Provider: "Shop", Roles: []event.Role{event.RoleCall}}},
		Process: event.Process{
			PID: g.IntN(1e6), Name: g.text(), Host: g.text(), GoVersion: g.text(), OS: g.text(), Arch: g.text(),
			CPUs: g.IntN(500), Module: g.text(), Version: g.text(), Revision: g.text(),
		},
	}}
	now, seq := epoch, uint64(0)
	for range n {
		now += pick(g, 0, 1, g.Int64N(1e4), g.Int64N(1e9))
		switch g.IntN(25) {
		case 0:
			s.records = append(s.records, event.Record{})
		case 1:
			count := 1 + pick(g, g.Uint64N(100), 1<<40)
			seq += count
			s.records = append(s.records, event.NewLost(seq, now, count, pick(g, event.CauseDropped, event.CauseEvicted)))
		case 2:
			seq += g.Uint64N(1000) // passed over by a filter
		default:
			seq++
			r := event.Record{Schema: pick(g, schemas...), Seq: seq, Time: now}
			r.Payload = g.value([]byte{}, &event.Type{Kind: event.KindStruct, Fields: r.Schema.Fields})
			g.decorate(&r, stacks)
			s.records = append(s.records, r)
		}
	}
	for range g.IntN(3) {
		s.records = append(s.records, event.Record{Schema: bulkSchema, Time: now, Payload: event.AppendString(nil, g.text())})
	}
	s.records = append(s.records, event.NewEnd(now, g.text(), seq, g.Uint64N(9)))
	s.last = s.first
	s.last.End, s.last.Notes = now+1, []event.Note{{Text: g.text()}, {Topic: "late", Text: "known only at the end"}}
	return s
}
