package pprofcompat

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gopprof"
)

// heapMeasures are our names for two columns of a heap profile.
var heapMeasures = map[string]event.Measure{"alloc_space": event.MeasureAlloc, "inuse_space": event.MeasureLive}

// Records presents one column of a profile as samples, so that it can be written in any
// of our formats. mode is the name of a measure, or "" for the column that pprof shows.
func Records(p *profile.Profile, mode string, process event.Process) (r event.Reader, done func(), err error) {
	column, measure, err := chooseColumn(p, mode)
	if err != nil {
		return nil, nil, err
	}
	schema := &event.Schema{Provider: "pprof", Name: "Sample", Role: event.RoleSample, Measure: measure, Fields: []event.Field{
		{Name: "weight", Type: event.Type{Kind: event.KindInt64}},
		{Name: "objects", Type: event.Type{Kind: event.KindInt64}},
		{Name: "site", Type: event.Type{Kind: event.KindUint64}},
	}}
	info := event.Info{Process: process, Start: p.TimeNanos - p.DurationNanos, End: p.TimeNanos, Taken: event.AddTakenSchema(nil, schema)}
	for _, comment := range p.Comments {
		info.Notes = append(info.Notes, event.Note{Topic: "pprof", Text: comment})
	}
	if slices.ContainsFunc(p.Sample, func(s *profile.Sample) bool { return s.Value[column] < 0 }) {
		info.Notes = append(info.Notes, event.Note{Topic: "pprof decrease", Text: "Stacks that shrank are left out; go tool pprof shows them."})
	}
	mappings := map[*profile.Mapping]*event.Mapping{}
	for i, m := range p.Mapping {
		mappings[m] = &event.Mapping{Start: m.Start, Limit: m.Limit, Offset: m.Offset, File: m.File, BuildID: m.BuildID, Main: i == 0}
	}
	r, done = event.ReadSeq(info, func(yield func(*event.Record) bool) {
		for i, s := range p.Sample {
			// The runtime's profiles have each count just before its weight, or a count alone.
			weight, count := s.Value[column], s.Value[max(0, column-1)]
			if weight <= 0 {
				continue
			}
			payload := make([]byte, 0, 3*8)
			for _, field := range [...]int64{weight, count, int64(i)} {
				payload = binary.LittleEndian.AppendUint64(payload, uint64(field))
			}
			if !yield(&event.Record{Schema: schema, Time: p.TimeNanos, Payload: payload, Stack: stackOf(s, mappings), Labels: gopprof.Labels(s)}) {
				return
			}
		}
	})
	return r, done, nil
}

func chooseColumn(p *profile.Profile, mode string) (int, event.Measure, error) {
	for i, t := range slices.Backward(p.SampleType) {
		measure := cmp.Or(heapMeasures[t.Type], event.Measure{Name: strings.ToLower(t.Type), Unit: t.Unit})
		if mode == measure.Name || mode == "" && (p.DefaultSampleType == "" || p.DefaultSampleType == t.Type) {
			return i, measure, nil
		}
	}
	return 0, event.Measure{}, fault.Invalid.Errorf("mode=%s is for the profiles heap and allocs; leave it out", mode)
}

func stackOf(s *profile.Sample, mappings map[*profile.Mapping]*event.Mapping) *event.Stack {
	stack := new(event.Stack)
	for _, location := range s.Location {
		for i, line := range location.Line {
			f := line.Function
			stack.Frames = append(stack.Frames, event.Frame{Func: f.Name, File: f.Filename, Line: int(line.Line), Inlined: i < len(location.Line)-1})
			stack.Code = append(stack.Code, event.Code{Address: location.Address, Mapping: mappings[location.Mapping], StartLine: int(f.StartLine)})
		}
	}
	return stack
}
