package query_test

import (
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/query"
)

// reusingReader gives every record in the same memory, as real readers do.
type reusingReader struct {
	records []event.Record
	current event.Record
	payload []byte
}

func (r *reusingReader) Info() event.Info { return event.Info{} }

func (r *reusingReader) Next() (*event.Record, error) {
	if len(r.records) == 0 {
		return nil, io.EOF
	}
	r.current, r.records = r.records[0], r.records[1:]
	r.payload = append(r.payload[:0], r.current.Payload...)
	r.current.Payload = r.payload
	return &r.current, nil
}

func TestThinKeepsTheSlowestTheFailedAndTheWeight(t *testing.T) {
	request := &event.Schema{Provider: "Shop", Name: "Order", Role: event.RoleRequest}
	sample := &event.Schema{Provider: "Shop", Name: "Sample", Role: event.RoleSample, Fields: []event.Field{
		{Name: "weight", Type: event.Type{Kind: event.KindDuration}}, {Name: "idle", Type: event.Type{Kind: event.KindBool}},
	}}
	const steps, perStep = 10, 1000
	var records []event.Record
	for i := range steps * perStep {
		at, seq := int64(i)*int64(time.Millisecond), uint64(2*i+1)
		r := event.Record{Schema: request, Seq: seq, Time: at, Ends: true, Duration: time.Duration(i % 7)}
		switch i % perStep {
		case 400:
			r.Duration = time.Hour
		case 600:
			r.Failure = "no stock"
		}
		idle := byte(i % 2)
		records = append(records, r, event.Record{Schema: sample, Seq: seq + 1, Time: at, Stack: &event.Stack{},
			Payload: append(binary.LittleEndian.AppendUint64(nil, 3), idle)})
	}
	records = append(records, event.NewEnd(steps*int64(time.Second), "stopped", 2*steps*perStep, 0))

	var seqs []uint64
	var slowest, failed, ends int
	var weight int64
	for r, err := range event.Records(query.Thin(&reusingReader{records: records}, time.Second)) {
		if err != nil {
			t.Fatal(err)
		}
		seqs = append(seqs, r.Seq)
		switch {
		case r.Schema == sample && r.Stack == nil:
			weight += r.Weight()
		case r.Schema == event.EndSchema:
			ends++
		case r.Duration == time.Hour:
			slowest++
		case r.Failure != "":
			failed++
		}
	}
	if slowest != steps || failed != steps || ends != 1 || weight != 3*steps*perStep/2 {
		t.Errorf("%d slowest, %d failed, %d ends, a weight of %d", slowest, failed, ends, weight)
	}
	if len(seqs) > 8*steps+1 || !slices.IsSorted(seqs) {
		t.Errorf("kept %v", seqs)
	}
}
