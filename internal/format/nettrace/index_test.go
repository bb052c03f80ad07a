package nettrace

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// longRecording has records that began long before they ended, stacks and types that are first
// used late, an attachment all through it, and enough labels to fill the tables.
func longRecording() *recording {
	s := randomRecording(1, 300)
	s.records = slices.DeleteFunc(s.records, func(r event.Record) bool { return r.Schema == nil || !r.Schema.IsEvent() })
	last := s.records[len(s.records)-1]
	var stacks []*event.Stack
	var schema *event.Schema
	piece := &event.Schema{Provider: "Test", Name: "Piece", Bulk: true, Fields: []event.Field{event.FieldOf("pad", event.KindString)}}
	for i := range 30_000 {
		if i%3000 == 0 {
			stacks = append(stacks, &event.Stack{Frames: []event.Frame{{Func: fmt.Sprint("f", i), Line: i}}})
			schema = &event.Schema{Provider: "Test", Name: fmt.Sprint("E", i%9000), Fields: []event.Field{event.FieldOf("pad", event.KindString)}}
		}
		r := event.Record{
			Schema: schema, Seq: last.Seq + uint64(i+1+i/7000), Time: last.Time + int64(i+1),
			Payload: event.AppendString(nil, strings.Repeat("x", 200)), Stack: stacks[i%len(stacks)],
		}
		if i%10_000 < 2000 {
			r.Labels = []event.Label{{Key: "n", Value: fmt.Sprint(i)}}
		}
		if i == 25_000 {
			r.Start = r.Time - 20_000
		}
		if i%1000 == 0 {
			s.records = append(s.records, event.Record{Schema: piece, Time: r.Time, Payload: r.Payload, Stack: r.Stack})
		}
		if s.records = append(s.records, r); i == 13_000 {
			s.records = append(s.records, event.NewLost(r.Seq, r.Time, 1, event.CauseDropped))
		}
	}
	return s
}

func TestNarrowedReaderGivesWhatAWholeReadingDoes(t *testing.T) {
	s := longRecording()
	end := s.records[len(s.records)-1].Time
	var crowded bytes.Buffer // has many sequence points
	if err := WriteWith(&crowded, s.rewound(), Options{Memory: memory.NewAccount(nil, 1)}); err != nil {
		t.Fatal(err)
	}
	whole := s.file(t)
	damaged := slices.Clone(whole)
	damaged[len(damaged)*3/4]++
	for name, file := range map[string][]byte{"whole": whole, "crowded": crowded.Bytes(), "cut": whole[:len(whole)*3/4], "damaged": damaged} {
		x, err := NewIndex(t.Context(), bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		if name == "crowded" && !slices.ContainsFunc(x.parts, func(p part) bool { return p.forgets }) {
			t.Error("the crowded file has no sequence point")
		}
		plain, _ := NewReader(bytes.NewReader(file))
		all, wantErr := drain(plain)
		for _, span := range []event.Range{{To: 1}, {To: end - 29_900}, {From: end - 25_100, To: end - 24_900}, {From: end - 9000, To: end - 8500}, {From: end - 10}} {
			for _, o := range []event.ReadOptions{{Range: span}, {Focus: span, Bulk: true}} {
				unwanted := func(r event.Record) bool {
					if !r.Schema.IsEvent() {
						return r.Schema.Bulk && !o.Bulk
					}
					return !o.Range.Contains(r.When()) || r.Time < o.Focus.From || o.Focus.To != 0 && r.When() >= o.Focus.To
				}
				data := bytes.NewReader(file)
				r, _ := NewReader(data)
				r.Narrow(x, data, o)
				got, err := drain(r)
				if len(got) > len(all)/3 || fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(r.Info(), plain.Info()) {
					t.Errorf("%s %+v: %d of %d records, %v, %+v; want few, %v, %+v", name, o, len(got), len(all), err, r.Info(), wantErr, plain.Info())
				}
				sameRecords(t, slices.DeleteFunc(got, unwanted), slices.DeleteFunc(slices.Clone(all), unwanted))
			}
		}
	}
}
