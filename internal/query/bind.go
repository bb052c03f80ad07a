package query

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// outcome is what a test of one value found. Of several, the greatest counts.
type outcome uint8

const (
	absent outcome = iota
	failed
	passed
)

func outcomeOf(ok bool) outcome {
	if ok {
		return passed
	}
	return failed
}

// valueTest tests the value at the front of a payload. It takes the decoder by
// value, which keeps that off the heap.
type valueTest func(event.Decoder) outcome

var errNoField = errors.New("no such field")

// bind makes the test for one schema. With errNoField it still returns a test,
// which looks among the labels: any record might carry one of that name.
func (c *Condition) bind(s *event.Schema) (test, error) {
	if c.field == "" {
		return func(*event.Record) bool { return true }, nil
	}
	want := outcomeOf(!c.negated())
	// A log line has its level as its logger spells it, but "level >= warn" is about severity.
	if s.Role == event.RoleLog && strings.EqualFold(c.field, "level") {
		if t, err := c.bindLevel(s); err == nil {
			return func(r *event.Record) bool { return t(r) == want }, nil
		}
	}
	value, err := c.bindFields(s.Fields, c.field)
	if path, ok := strings.CutPrefix(c.field, "fields."); ok && errors.Is(err, errNoField) {
		value, err = c.bindFields(s.Fields, path)
	}
	if err == nil {
		return func(r *event.Record) bool { return value(event.NewDecoder(r.Payload)) == want }, nil
	}
	if !errors.Is(err, errNoField) {
		return nil, err
	}
	t, err := c.bindRecord(s)
	if t == nil {
		return nil, err
	}
	return func(r *event.Record) bool { return t(r) == want }, err
}

// recordKeys are the names that bindRecord knows.
var recordKeys = []string{"duration", "level", "error", "activity", "parent", "seq"}

// bindRecord binds to what a record carries beside its fields.
func (c *Condition) bindRecord(s *event.Schema) (func(*event.Record) outcome, error) {
	numeric := func(kind event.Kind, get func(*event.Record) (number, bool)) (func(*event.Record) outcome, error) {
		want, err := c.numberFor(kind)
		if err != nil {
			return nil, err
		}
		return func(r *event.Record) outcome {
			if n, ok := get(r); ok {
				return outcomeOf(c.holds(n.compare(want)))
			}
			return absent
		}, nil
	}
	switch strings.ToLower(c.field) {
	case "duration", "durationns":
		return numeric(event.KindDuration, func(r *event.Record) (number, bool) { return signed(int64(r.Duration)), r.Ends })
	case "activity":
		return numeric(event.KindUint64, func(r *event.Record) (number, bool) { return unsigned(r.Activity), true })
	case "parent":
		return numeric(event.KindUint64, func(r *event.Record) (number, bool) { return unsigned(r.Parent), r.Ends })
	case "seq":
		return numeric(event.KindUint64, func(r *event.Record) (number, bool) { return unsigned(r.Seq), true })
	case "level":
		return c.bindLevel(s)
	case "error":
		return func(r *event.Record) outcome { return c.testError([]byte(r.Failure), r.Failure != "") }, nil
	}
	key, named := strings.CutPrefix(c.field, "labels.")
	label := func(r *event.Record) outcome {
		for _, l := range r.Labels {
			if l.Key == key {
				return outcomeOf(c.holdsText([]byte(l.Value)))
			}
		}
		return absent
	}
	if !named && !s.IsSample() {
		return label, errNoField
	}
	return label, nil
}

// bindLevel compares by severity, so that "level >= warning" takes errors too.
func (c *Condition) bindLevel(s *event.Schema) (func(*event.Record) outcome, error) {
	level, err := parse.Level(c.value.text)
	if err != nil {
		return nil, err
	}
	result := outcomeOf(c.holds(cmp.Compare(level, s.Level)))
	if s.Level == 0 {
		result = absent
	}
	return func(*event.Record) outcome { return result }, nil
}

// cutKey takes a name off the front of a dotted path. Names may hold dots
// themselves, so a path cannot be split ahead of time.
func cutKey(path, name string, fold bool) (rest string, ok bool) {
	n := len(name)
	if n > len(path) || path[:n] != name && (!fold || !strings.EqualFold(path[:n], name)) {
		return "", false
	}
	if n == len(path) {
		return "", true
	}
	return path[n+1:], path[n] == '.' && n+1 < len(path)
}

// bindFields finds path among fields, in its own letter case if it is there.
func (c *Condition) bindFields(fields []event.Field, path string) (valueTest, error) {
	for _, fold := range []bool{false, true} {
		for i := range fields {
			rest, ok := cutKey(path, fields[i].Name, fold)
			if !ok || fold && strings.HasPrefix(path, fields[i].Name) {
				continue
			}
			value, err := c.bindValue(&fields[i].Type, rest)
			if errors.Is(err, errNoField) {
				continue
			}
			return func(d event.Decoder) outcome {
				for j := range i {
					d.Skip(&fields[j].Type)
				}
				return value(d)
			}, err
		}
	}
	return nil, errNoField
}

func (c *Condition) bindValue(t *event.Type, path string) (valueTest, error) {
	switch {
	case t.Kind == event.KindSlice:
		return c.bindSlice(t.Elem, path)
	case t.Kind == event.KindJSON:
		return func(d event.Decoder) outcome { return c.testDocument(d.Bytes(), path) }, nil
	case t.Kind == event.KindStruct && path == "":
		if len(t.Fields) == 0 {
			return nil, errNoField
		}
		return nil, fmt.Errorf("it is a struct, so name one of its fields, as in %s.%s", c.field, t.Fields[0].Name)
	case t.Kind == event.KindStruct:
		return c.bindFields(t.Fields, path)
	case path != "":
		return nil, errNoField
	}
	return c.bindScalar(t.Kind)
}

// bindSlice passes if any element does.
func (c *Condition) bindSlice(t *event.Type, path string) (valueTest, error) {
	none := failed
	elem, err := c.bindValue(t, path)
	if errors.Is(err, errNoField) && path != "" {
		none = absent
		elem, err = c.bindNamed(t.Fields, path)
	}
	return func(d event.Decoder) outcome {
		result := none
		for n := d.Count(); n > 0 && result != passed; n-- {
			result = max(result, elem(d))
			d.Skip(t)
		}
		return result
	}, err
}

// bindNamed serves a list of structs that have a name and a value, such as the
// gauges: the rest of the path is the name of the one whose value is tested.
func (c *Condition) bindNamed(fields []event.Field, name string) (valueTest, error) {
	byName := &Condition{field: "name", op: "=", value: literal{text: name}}
	named, err := byName.bindFields(fields, "name")
	if err != nil {
		return nil, errNoField
	}
	value, err := c.bindFields(fields, "value")
	return func(d event.Decoder) outcome {
		if named(d) != passed {
			return absent
		}
		return value(d)
	}, err
}

func (c *Condition) bindScalar(kind event.Kind) (valueTest, error) {
	switch kind {
	case event.KindString, event.KindBytes:
		return func(d event.Decoder) outcome { return outcomeOf(c.holdsText(d.Bytes())) }, nil
	case event.KindError:
		return func(d event.Decoder) outcome { return c.testError(d.ErrorText()) }, nil
	case event.KindBool:
		want, err := strconv.ParseBool(c.value.text)
		if err != nil || c.op != "=" && c.op != "!=" {
			return nil, errors.New("it is a bool, so write = true or = false")
		}
		return func(d event.Decoder) outcome { return outcomeOf(d.Uint(kind) != 0 == want) }, nil
	case event.KindTime:
		want, err := time.Parse(time.RFC3339Nano, c.value.text)
		if err != nil {
			want, err = time.Parse(time.DateOnly, c.value.text)
		}
		if err != nil || c.searches() {
			return nil, errors.New("it is a time, so compare it with one like 2006-01-02T15:04:05Z")
		}
		return func(d event.Decoder) outcome { return outcomeOf(c.holds(d.Time().Compare(want))) }, nil
	}
	want, err := c.numberFor(kind)
	return func(d event.Decoder) outcome {
		var n number
		switch kind {
		case event.KindUint8, event.KindUint16, event.KindUint32, event.KindUint64:
			n = unsigned(d.Uint(kind))
		case event.KindFloat32, event.KindFloat64:
			n = floating(d.Float(kind))
		default:
			n = signed(d.Int(kind))
		}
		return outcomeOf(c.holds(n.compare(want)))
	}, err
}

// testError takes nil and "" alike for no error.
func (c *Condition) testError(text []byte, present bool) outcome {
	if !c.searches() && (c.value.isNil() || c.value.text == "") {
		return outcomeOf(!present)
	}
	return outcomeOf(present && c.holdsText(text))
}

// numberFor reads the literal as a field of this kind needs it.
func (c *Condition) numberFor(kind event.Kind) (number, error) {
	v := &c.value
	inNanoseconds := strings.HasSuffix(c.field, "Ns") || strings.EqualFold(c.field, "durationNs")
	switch {
	case c.searches():
		return number{}, fmt.Errorf("it is a number and %s searches text, so use one of = != < <= > >=", c.op)
	case v.duration != nil && (kind == event.KindDuration || inNanoseconds):
		return *v.duration, nil
	case kind == event.KindDuration && (v.plain == nil || v.plain.float != 0 && !inNanoseconds):
		return number{}, fmt.Errorf("it is a duration, so write a number with a unit, such as 500ms or 2s, not %q", v.text)
	case v.plain != nil && kind == event.KindFloat32:
		return floating(float64(float32(v.plain.float))), nil
	case v.plain != nil && kind == event.KindFloat64:
		return floating(v.plain.float), nil
	case v.plain != nil:
		return *v.plain, nil
	case v.size != nil:
		return *v.size, nil
	}
	return number{}, fmt.Errorf("it is of type %s, so write a number, or a size such as 16MiB, not %q", kind, v.text)
}
