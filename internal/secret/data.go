package secret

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
)

const (
	maxDepth = 16    // ends the walk of a value that contains itself
	maxData  = 16000 // bytes: more would not fit in an event
)

// Reach says how far the host's own logger reads a value, and so how far it is safe to.
type Reach uint8

// The reaches. Each includes those before it.
const (
	// Fields reads behind no pointer but the outermost, as fmt does. Another goroutine may be writing there.
	Fields Reach = iota
	// Pointers reads behind all of them.
	Pointers
	// Marshalers also calls MarshalJSON and MarshalText, as encoding/json does.
	Marshalers
)

// Data returns a value as JSON, much as encoding/json would, less each field that is tagged
// diag:"-". A part with a method for showing itself may be hiding a secret by it, so where that
// is out of reach the part is shown by its type, and whole is false. The result still needs [JSON].
func Data(v any, reach Reach) (text []byte, whole bool) {
	w := dataWriter{reach: reach}
	w.value(reflect.ValueOf(v), 0)
	return w.json, !w.leftOut
}

// ByType stands for a value that is not shown.
func ByType(t reflect.Type) string { return "(" + t.String() + ")" }

type dataWriter struct {
	reach   Reach
	json    []byte
	leftOut bool
}

func (w *dataWriter) byType(v reflect.Value) string {
	w.leftOut = true
	return ByType(v.Type())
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
		w.plain(w.shown(v))
	case depth > maxDepth, kind == reflect.Pointer && depth > 0 && w.reach < Pointers:
		w.plain(w.byType(v))
	case kind == reflect.Pointer:
		w.value(v.Elem(), depth+1)
	case kind == reflect.Struct:
		w.json = append(w.json, '{')
		w.fields(v, depth, nil)
		w.json = append(w.json, '}')
	case kind == reflect.Map:
		w.entries(v, depth)
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		// They may be a request's body, whose secrets no rule would find once they are in base64.
		w.plain([]byte(Text(string(v.Bytes()[:min(v.Len(), maxData)]))))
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
	return ByType(v.Type())
}

// fields writes those of a struct, but for any that the struct round it shadows.
func (w *dataWriter) fields(v reflect.Value, depth int, shadowed []string) {
	for i := 0; i < v.NumField() && !w.full(); i++ {
		field, value := v.Type().Field(i), v.Field(i)
		tag := field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		if field.Anonymous && value.Kind() == reflect.Pointer && w.reach >= Pointers && !value.IsNil() {
			value = value.Elem()
		}
		switch {
		case tag == "-", isTaggedOut(field), slices.Contains(shadowed, cmp.Or(name, field.Name)), strings.Contains(options, "omit") && isEmpty(value):
		case field.Anonymous && name == "" && value.Kind() == reflect.Struct && !showsItself(value) && depth <= maxDepth:
			w.fields(value, depth+1, appendNames(slices.Clip(shadowed), v.Type()))
		case !field.IsExported():
		case name != "" && Name(field.Name) && !Name(name):
			w.key(name)
			w.plain(Mask)
		default:
			w.key(cmp.Or(name, field.Name))
			w.value(value, depth+1)
		}
	}
}

func appendNames(names []string, t reflect.Type) []string {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, cmp.Or(name, field.Name))
	}
	return names
}

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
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
		text := fmt.Sprint(scalar(key))
		if showsItself(key) {
			text = strings.Trim(string(marshal(w.shown(key))), `"`)
		}
		if list = append(list, entry{text, value}); len(list) > maxData/4 {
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

// shown returns what stands for a value that has a method for showing itself.
func (w *dataWriter) shown(v reflect.Value) any {
	if !v.CanInterface() || HidesFields(v.Type()) {
		return w.byType(v)
	}
	self := v.Interface()
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		self = v.Addr().Interface()
	}
	standard := isStandard(self, 0)
	_, marshalsJSON := self.(json.Marshaler)
	_, marshalsText := self.(encoding.TextMarshaler)
	_, logsItself := self.(slog.LogValuer)
	err, isError := self.(error)
	stringer, prints := self.(fmt.Stringer)
	switch {
	case standard && isError:
		return err.Error()
	case logsItself:
	case (marshalsJSON || marshalsText) && (standard || w.reach == Marshalers):
		return self
	case w.reach == Marshalers && (v.CanInt() || v.CanUint()): // an enumeration, whose number the host's log has too
		return scalar(v)
	case standard && prints:
		return stringer.String()
	}
	return w.byType(v)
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
func (w *dataWriter) full() bool { return len(w.json) > maxData }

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

func (w *dataWriter) plain(v any) { w.json = append(w.json, marshal(v)...) }

func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		text, _ = json.Marshal("!ERROR: " + err.Error())
	}
	return text
}
