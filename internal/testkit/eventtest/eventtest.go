// Package eventtest builds records and readers for tests of what consumes them.
package eventtest

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Start is when a [Reader]'s recording begins.
const Start = int64(1_800_000_000 * time.Second)

// Schema makes an informational schema from "Provider/Event" and pairs of a
// field's name and its event.Kind or event.Type.
func Schema(name string, fields ...any) *event.Schema {
	i := strings.LastIndex(name, "/")
	return &event.Schema{Provider: name[:i], Name: name[i+1:], Level: event.Informational, Fields: Struct(fields...).Fields}
}

// Struct makes a struct type from pairs as [Schema] takes them.
func Struct(fields ...any) event.Type {
	t := event.Type{Kind: event.KindStruct}
	for ; len(fields) > 0; fields = fields[2:] {
		t.Fields = append(t.Fields, event.Field{Name: fmt.Sprint(fields[0]), Type: typeOf(fields[1])})
	}
	return t
}

// Slice makes a slice type from an event.Kind or event.Type.
func Slice(elem any) event.Type { return event.Type{Kind: event.KindSlice, Elem: new(typeOf(elem))} }

func typeOf(v any) event.Type {
	if kind, ok := v.(event.Kind); ok {
		return event.Type{Kind: kind}
	}
	t, _ := v.(event.Type)
	return t
}

// Count is the length of a slice in a [Payload]. Its elements follow it.
type Count int

// Payload lays values out in order. An int is an int64, and nil a nil error.
func Payload(values ...any) (b []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case nil:
			b = append(b, 0)
		case Count:
			b = binary.AppendUvarint(b, uint64(v))
		case int:
			b = binary.LittleEndian.AppendUint64(b, uint64(v))
		case string:
			b = event.AppendString(b, v)
		case time.Time:
			b = event.AppendTime(b, v)
		case error:
			b = append(binary.AppendUvarint(b, uint64(len(v.Error())+1)), v.Error()...)
		default:
			var err error
			if b, err = binary.Append(b, binary.LittleEndian, v); err != nil {
				panic(err)
			}
		}
	}
	return b
}

// Stack makes a stack from names, leaf first.
func Stack(funcs ...string) *event.Stack {
	s := &event.Stack{}
	for i, name := range funcs {
		s.Frames = append(s.Frames, event.Frame{Func: name, File: "/src/app.go", Line: 10 * (i + 1)})
	}
	return s
}

// SampleSchema is Schema for samples of a measure.
func SampleSchema(name string, m event.Measure, fields ...any) *event.Schema {
	s := Schema(name, fields...)
	s.Role, s.Measure = event.RoleSample, m
	return s
}

var cpuSchema = SampleSchema("go.cpu/Sample", event.MeasureCPU, "weight", event.KindDuration)

// CPU makes a CPU sample.
func CPU(weight time.Duration, stack *event.Stack, labels ...event.Label) event.Record {
	return event.Record{Schema: cpuSchema, Payload: Payload(weight), Stack: stack, Labels: labels}
}

// Reader gives Count records, each made by Make. Those with no Seq are numbered,
// and those with no Time come a millisecond apart. One with no Schema is a moment
// of idleness.
type Reader struct {
	About event.Info
	Count int
	Make  func(i int) event.Record
	Err   error // what it ends with, if not io.EOF

	next   int
	record event.Record
}

// Generate returns a reader of count records.
func Generate(count int, record func(i int) event.Record) *Reader {
	process := event.Process{Name: "shop", PID: 7, Host: "box", GoVersion: "go1.26"}
	return &Reader{About: event.Info{Process: process, Start: Start}, Count: count, Make: record}
}

// Read returns a reader of these records.
func Read(records ...event.Record) *Reader {
	return Generate(len(records), func(i int) event.Record { return records[i] })
}

// Next implements event.Reader.
func (r *Reader) Next() (*event.Record, error) {
	if r.next == r.Count {
		if r.Err != nil {
			return nil, r.Err
		}
		return nil, io.EOF
	}
	r.record = r.Make(r.next)
	r.next++
	if r.record.Schema == nil {
		return nil, event.ErrIdle
	}
	if r.record.Seq == 0 {
		r.record.Seq = uint64(r.next)
	}
	if r.record.Time == 0 {
		r.record.Time = Start + int64(r.next)*int64(time.Millisecond)
	}
	return &r.record, nil
}

// Info implements event.Reader.
func (r *Reader) Info() event.Info { return r.About }
