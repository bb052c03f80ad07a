package golog

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// maxDepth ends the walk of a value that contains itself.
const maxDepth = 16

// dataWriter writes a value much as encoding/json does, but calls none of the host's
// methods. A part that has a method for showing itself is written as its type.
type dataWriter struct {
	// followsPointers is for a host whose handler reads behind a value's pointers.
	// fmt does not, so under a text handler another goroutine may be writing there.
	followsPointers bool
	json            []byte
}

var showingMethods = []reflect.Type{
	reflect.TypeFor[slog.LogValuer](), reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	reflect.TypeFor[error](), reflect.TypeFor[fmt.Stringer](), reflect.TypeFor[fmt.Formatter](),
}

func showsItself(v reflect.Value) bool {
	t := v.Type()
	if v.CanAddr() {
		t = reflect.PointerTo(t)
	}
	return t.NumMethod() > 0 && slices.ContainsFunc(showingMethods, t.Implements)
}

func (w *dataWriter) value(v reflect.Value, depth int) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch kind := v.Kind(); {
	case !v.IsValid() || (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) && v.IsNil():
		w.plain(nil)
	case showsItself(v):
		w.standard(v)
	case depth > maxDepth:
		w.plain(byType(v.Type()))
	case kind == reflect.Pointer && (depth == 0 || w.followsPointers):
		w.value(v.Elem(), depth+1)
	case kind == reflect.Struct:
		w.json = append(w.json, '{')
		w.fields(v, depth)
		w.json = append(w.json, '}')
	case kind == reflect.Map:
		w.entries(v, depth)
	case isBytes(v.Type()):
		w.plain(v.Bytes()[:min(v.Len(), event.MaxPayload)])
	case kind == reflect.Slice || kind == reflect.Array:
		w.json = append(w.json, '[')
		for i := 0; i < v.Len() && !w.full(); i++ {
			w.comma()
			w.value(v.Index(i), depth+1)
		}
		w.json = append(w.json, ']')
	default:
		w.plain(scalar(v))
	}
}

func scalar(v reflect.Value) any {
	switch {
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		text := strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return text
		}
		return json.Number(text)
	}
	return byType(v.Type())
}

func (w *dataWriter) fields(v reflect.Value, depth int) {
	for i := 0; i < v.NumField() && !w.full(); i++ {
		field, value := v.Type().Field(i), v.Field(i)
		tag := field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-", strings.Contains(options, "omit") && value.IsZero():
		case field.Anonymous && name == "" && value.Kind() == reflect.Struct && !showsItself(value):
			w.fields(value, depth)
		case field.IsExported():
			w.key(cmp.Or(name, field.Name))
			w.value(value, depth+1)
		}
	}
}

func (w *dataWriter) entries(v reflect.Value, depth int) {
	type entry struct {
		key   string
		value reflect.Value
	}
	var list []entry
	for key, value := range v.Seq2() {
		if key.Kind() == reflect.Interface && !key.IsNil() {
			key = key.Elem()
		}
		text := byType(key.Type())
		if !showsItself(key) {
			text = fmt.Sprint(scalar(key))
		}
		if list = append(list, entry{text, value}); len(list) > event.MaxPayload/4 {
			break
		}
	}
	slices.SortFunc(list, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	w.json = append(w.json, '{')
	for i := 0; i < len(list) && !w.full(); i++ {
		w.key(list[i].key)
		w.value(list[i].value, depth+1)
	}
	w.json = append(w.json, '}')
}

// standard writes a value that shows itself, if its methods are the standard library's.
func (w *dataWriter) standard(v reflect.Value) {
	var shown any = byType(v.Type())
	if v.CanInterface() && isStandard(v.Interface(), 0) {
		switch known := v.Interface().(type) {
		case error:
			shown = known.Error()
		case json.Marshaler, encoding.TextMarshaler:
			shown = known
		case fmt.Stringer:
			shown = known.String()
		}
	}
	w.plain(shown)
}

// plainPackages are those whose values show themselves with no lock and no call to
// the host, but for the errors that they wrap.
var plainPackages = []string{
	"context", "encoding/json", "errors", "fmt", "internal/poll", "io", "io/fs", "math/big",
	"net", "net/netip", "net/url", "os", "strconv", "syscall", "time",
}

func isStandard(v any, depth int) bool {
	t := reflect.TypeOf(v)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	err, isError := v.(error)
	switch from := t.PkgPath(); {
	case depth > maxDepth || !slices.Contains(plainPackages, from):
		return false
	case !isError:
		return from != "context" // a context prints the host's values
	case from == "fmt":
		return true // it kept its text
	}
	wrapped := []error{errors.Unwrap(err)}
	if joined, ok := v.(interface{ Unwrap() []error }); ok {
		wrapped = joined.Unwrap()
	}
	return !slices.ContainsFunc(wrapped, func(inner error) bool { return inner != nil && !isStandard(inner, depth+1) })
}

// full reports whether more would not fit in an event.
func (w *dataWriter) full() bool { return len(w.json) > event.MaxPayload }

func (w *dataWriter) comma() {
	if last := w.json[len(w.json)-1]; last != '{' && last != '[' {
		w.json = append(w.json, ',')
	}
}

func (w *dataWriter) key(name string) {
	w.comma()
	w.plain(name)
	w.json = append(w.json, ':')
}

func (w *dataWriter) plain(v any) {
	text, err := json.Marshal(v)
	if err != nil {
		text, _ = json.Marshal("!ERROR: " + err.Error())
	}
	w.json = append(w.json, text...)
}
