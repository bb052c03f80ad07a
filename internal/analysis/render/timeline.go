package render

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Entry is something that a request did.
type Entry struct {
	Offset   time.Duration  `json:"offsetNs"`
	Type     string         `json:"type"` // event, log, call, activity or cpu
	Name     string         `json:"name"`
	Summary  string         `json:"summary"`
	Duration time.Duration  `json:"durationNs,omitempty"`
	Activity uint64         `json:"activity,omitempty"`
	Fields   map[string]any `json:"fields,omitempty"`
	Stack    []model.Frame  `json:"stack,omitempty"`
}

func entryOf(from model.Entry) Entry {
	schema := from.Schema
	e := Entry{Offset: from.Offset, Name: schema.Provider + "/" + schema.Name, Duration: from.Duration, Fields: from.Fields, Stack: from.Stack.Frames}
	plain(e.Fields)
	switch a := from.Activity; {
	case schema.IsSample():
		e.Type, e.Summary = "cpu", "ran in "+frames.Short(from.Stack.Place.Func)
	case from.Canceled != nil:
		e.Type, e.Summary = "event", whyCanceled(from.Canceled)
	case a != nil:
		e.Type, e.Activity, e.Summary = "activity", a.ID, when(from.Kind == event.PoolWait, "waited for the pool ")+words.Clip(a.Name)+outcome(a)
		if schema.Role == event.RoleCall {
			e.Type = "call"
		}
	case schema.Role == event.RoleLog:
		e.Type, e.Summary = "log", describeLog(e.Fields)
	default:
		e.Type, e.Summary = "event", e.Name+describeFields(schema, e.Fields)
	}
	return e
}

func outcome(r *model.Request) string {
	if r.Failure != "" {
		return ", which failed: " + words.Clip(r.Failure)
	}
	return when(r.Status != 0, fmt.Sprintf(", which answered %d", r.Status))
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
