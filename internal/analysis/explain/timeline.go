package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// maxEntries bounds one request's timeline.
const maxEntries = 500

// The types of an [Entry].
const (
	entryEvent    = "event"
	entryLog      = "log"
	entryCall     = "call"
	entryActivity = "activity"
	entryCPU      = "cpu"
)

// story is what the events and samples say of one request.
type story struct {
	request *Request
	entries []Entry
	omitted int
	calls   []*Request
	spans   []*Request
	cpu     tally
	wall    tally
}

// tally adds up samples by function.
type tally struct {
	total  time.Duration
	byFunc map[string]time.Duration
	top    []event.Frame // a stack in the function with the most
}

func (t *tally) add(stack []event.Frame, weight time.Duration) {
	if t.byFunc == nil {
		t.byFunc = map[string]time.Duration{}
	}
	name := place(stack).Func
	t.total += weight
	if t.byFunc[name] += weight; t.top == nil || t.byFunc[name] > t.byFunc[place(t.top).Func] {
		t.top = stack
	}
}

func (s *story) add(r *event.Record) {
	var stack []event.Frame
	if r.Stack != nil {
		stack = r.Stack.Frames
	}
	e := Entry{Offset: time.Duration(r.When() - s.request.interval().from), Type: entryEvent, Name: r.Schema.Provider + "/" + r.Schema.Name}
	switch {
	case r.Schema.IsSample() && r.Schema.Measure == event.MeasureWall:
		s.wall.add(stack, time.Duration(r.Weight()))
		return
	case r.Schema.IsSample() && r.Schema.Measure != event.MeasureCPU:
		return
	case r.Schema.IsSample():
		s.cpu.add(stack, time.Duration(r.Weight()))
		e.Type, e.Duration, e.Summary = entryCPU, time.Duration(r.Weight()), "ran in "+shortFunc(place(stack).Func)
		// A run of samples in one function is one entry.
		if n := len(s.entries); n > 0 && s.entries[n-1].Type == entryCPU && s.entries[n-1].Summary == e.Summary {
			s.entries[n-1].Duration += e.Duration
			return
		}
	case r.Ends && r.Activity == s.request.ID:
		return
	case r.Ends:
		a := requestOf(r)
		e.Type, e.Duration, e.Activity, e.Summary = entryActivity, a.Duration, a.ID, a.Name+outcome(a)
		if isCall(r) {
			e.Type, s.calls = entryCall, append(s.calls, a)
		} else {
			s.spans = append(s.spans, a)
		}
	}
	if len(s.entries) == maxEntries {
		s.omitted++
		return
	}
	if e.Stack = framesOf(stack); e.Type != entryCPU {
		e.Fields = r.Values()
		plain(e.Fields)
	}
	if e.Type == entryEvent {
		e.Summary = e.Name + describeFields(r.Schema, e.Fields)
		if r.Schema.Provider == "go.log" {
			e.Type, e.Summary = entryLog, describeLog(e.Fields)
		}
	}
	s.entries = append(s.entries, e)
}

func (s *story) timeline() []Entry {
	slices.SortStableFunc(s.entries, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
	return append([]Entry{}, s.entries...)
}

func outcome(r *Request) string {
	switch {
	case r.Failure != "":
		return ", which failed: " + clip(r.Failure)
	case r.Status != 0:
		return fmt.Sprintf(", which answered %d", r.Status)
	}
	return ""
}

// plain returns v with what JSON cannot carry turned into text. It changes maps and slices in place.
func plain(v any) any {
	switch v := v.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	case time.Time:
		return v.Format(time.RFC3339Nano)
	case event.JSON:
		return embed(v)
	case []any:
		for i := range v {
			v[i] = plain(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = plain(v[key])
		}
	}
	return v
}

func describeFields(schema *event.Schema, values map[string]any) string {
	var b strings.Builder
	for _, f := range schema.Fields {
		fmt.Fprintf(&b, " %s=%v", f.Name, values[f.Name])
	}
	return clip(b.String())
}

func describeLog(values map[string]any) string {
	text := fmt.Sprintf("%v %v", values["level"], values["message"])
	if attrs := fmt.Sprint(values["attrs"]); strings.HasPrefix(attrs, `{"`) {
		text += " " + attrs
	}
	return clip(text)
}

// rawJSON is JSON that goes into a result as it is.
type rawJSON string

func (j rawJSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

func embed(j event.JSON) any {
	if json.Valid(j) {
		return rawJSON(j)
	}
	return string(j)
}
