package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// What one request's timeline and its list of calls hold at most.
const (
	maxEntries = 500
	maxCalls   = 1000
)

// The types of an [Entry].
const (
	entryEvent    = "event"
	entryLog      = "log"
	entryCall     = "call"
	entryActivity = "activity"
	entryCPU      = "cpu"
)

var callKindNames = map[event.CallKind]string{
	event.RoundTrip: "call", event.PoolWait: "pool", event.PoolHold: "connection", event.Transaction: "transaction",
}

// timeline is an explanation that is being given its entries and calls.
type timeline struct {
	*Explanation
	stacks  *stackTable
	room    *room
	omitted int
}

// addTimelines is the last pass. It is only for the explanations that an answer shows,
// since timelines are by far their largest part.
func (s *Source) addTimelines(ctx context.Context, c *catalog, all []*Explanation) error {
	if len(all) == 0 {
		return nil
	}
	r := newRoom(s.Memory)
	stacks, byID := newStackTable(c.info.Process, r), map[uint64]*timeline{}
	for _, e := range all {
		byID[e.Request.ID] = &timeline{Explanation: e, stacks: stacks, room: r}
	}
	if _, err := s.scan(ctx, event.ReadOptions{NeedsStack: isOwned(c, byID)}, func(r *event.Record) {
		eachOwner(c, r, byID, func(t *timeline) { t.add(r) })
	}); err != nil {
		return err
	}
	for _, open := range c.sortedOpenCalls() {
		if t := byID[open.Request]; t != nil {
			t.addCall(&open.Work, open.Stack, interval{open.Start, open.At}, CallEntry{ID: open.ID, Name: open.Work.Name(), InFlight: true})
		}
	}
	for _, t := range byID {
		slices.SortStableFunc(t.Timeline, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
		slices.SortStableFunc(t.Calls, func(a, b CallEntry) int { return cmp.Compare(a.Offset, b.Offset) })
		if t.omitted > 0 {
			t.note("The timeline leaves out its last %s.", words.Count(t.omitted, "event"))
		}
	}
	return nil
}

func (t *timeline) add(r *event.Record) {
	e := Entry{Offset: time.Duration(r.When() - t.Request.interval().from), Type: entryEvent, Name: r.Schema.Provider + "/" + r.Schema.Name}
	switch {
	case r.Schema.IsSample() && r.Schema.Measure != event.MeasureCPU, r.Ends && r.Activity == t.Request.ID:
		return
	case r.Schema.IsSample():
		e.Type, e.Duration, e.Summary = entryCPU, time.Duration(r.Weight()), "ran in "+frames.Short(t.stacks.ofRecord(r.Stack).place.Func)
		// A run of samples in one function is one entry.
		if n := len(t.Timeline); n > 0 && t.Timeline[n-1].Type == entryCPU && t.Timeline[n-1].Summary == e.Summary {
			t.Timeline[n-1].Duration += e.Duration
			return
		}
	case r.Ends:
		a := requestOf(r)
		e.Type, e.Duration, e.Activity, e.Summary = entryActivity, a.Duration, a.ID, words.Clip(a.Name)+outcome(a)
		if r.Schema.Role == event.RoleCall {
			w := r.Work()
			t.addCall(&w, r.Stack, a.interval(), CallEntry{ID: a.ID, Name: a.Name, Failure: a.Failure})
			// Every statement takes a connection, which is of interest only if that took time.
			if w.Kind == event.PoolHold || w.Kind == event.PoolWait && a.Duration < longWait {
				return
			}
			if e.Type = entryCall; w.Kind == event.PoolWait {
				e.Summary = "waited for the pool " + e.Summary
			}
		}
	}
	// Fields become a map, which is several times their packed size.
	if len(t.Timeline) == maxEntries || !t.room.take(2*sizeOf[Entry]()+len(r.Schema.Fields)*2*mapEntryBytes+2*len(r.Payload)) {
		t.omitted++
		return
	}
	if e.Stack = t.stacks.ofRecord(r.Stack).output; e.Type != entryCPU {
		e.Fields = r.Values()
		plain(e.Fields)
	}
	if e.Type == entryEvent {
		e.Summary = e.Name + describeFields(r.Schema, e.Fields)
		if r.Schema.Role == event.RoleLog {
			e.Type, e.Summary = entryLog, describeLog(e.Fields)
		}
	}
	t.Timeline = append(t.Timeline, e)
}

func (t *timeline) addCall(w *event.Work, at *event.Stack, in interval, c CallEntry) {
	if len(t.Calls) == maxCalls || !t.room.take(2*sizeOf[CallEntry]()+2*len(c.Name)+len(c.Failure)) {
		t.CallsOmitted++
		return
	}
	c.Offset, c.Duration, c.At = time.Duration(in.from-t.Request.interval().from), in.length(), t.stacks.ofRecord(at).place
	c.Kind, c.Operation, c.System, c.Status = cmp.Or(callKindNames[w.Kind], "call"), w.Operation, w.System, w.Status
	t.Calls = append(t.Calls, c)
}

func outcome(r *Request) string {
	switch {
	case r.Failure != "":
		return ", which failed: " + words.Clip(r.Failure)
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
	return words.Clip(b.String())
}

func describeLog(values map[string]any) string {
	text := fmt.Sprintf("%v %v", values["level"], values["message"])
	if attrs := fmt.Sprint(values["attrs"]); strings.HasPrefix(attrs, `{"`) {
		text += " " + attrs
	}
	return words.Clip(text)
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
