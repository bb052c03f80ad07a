package eventpipe

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// maxFields bounds an event's fields, nested ones included, so that its fixed
// part always fits in a payload.
const maxFields = 512

// plan says where a value's fields lie in memory. Reflection makes it once, so
// that writing needs none and allocates nothing.
type plan struct {
	steps []step
	// fixed is the payload's size, at most, when every string and slice is empty.
	fixed int
	// flat says that the value is no pointer, and holds no error and no slice but of bytes.
	flat bool
	// zero is set if the value is a pointer to the struct, and stands in for nil.
	zero unsafe.Pointer
}

// step copies one field into a payload.
type step struct {
	op     op
	offset uintptr
	// For opSlice: the size of an element in memory, and how to copy one.
	stride uintptr
	each   []step
}

type op uint8

const (
	op8 op = iota // numbers and bools, by width
	op16
	op32
	op64
	opString
	opBytes
	opTime
	opError
	opSlice
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	errorType    = reflect.TypeFor[error]()
	jsonType     = reflect.TypeFor[event.JSON]()

	// By size in bytes.
	intKinds  = [...]event.Kind{1: event.KindInt8, 2: event.KindInt16, 4: event.KindInt32, 8: event.KindInt64}
	uintKinds = [...]event.Kind{1: event.KindUint8, 2: event.KindUint16, 4: event.KindUint32, 8: event.KindUint64}
	numberOps = [...]op{1: op8, 2: op16, 4: op32, 8: op64}
)

// planner walks a type.
type planner struct {
	omitted []pipe.Omission
	within  []reflect.Type // the slice types being walked, to notice recursion
	leaves  int
}

func newPlan(t reflect.Type) (p plan, fields []event.Field, omitted []pipe.Omission) {
	if t.Kind() == reflect.Pointer && isPlainStruct(t.Elem()) {
		t = t.Elem()
		p.zero = reflect.New(t).UnsafePointer()
	}
	var w planner
	if isPlainStruct(t) {
		fields, p.steps = w.fields(t, "", 0, nil, nil)
	} else if typ, steps, ok := w.value(t, "value", 0); ok {
		fields, p.steps = []event.Field{{Name: "value", Type: typ}}, steps
	}

	p.flat = p.zero == nil
	for _, s := range p.steps {
		switch s.op {
		case op8, op16, op32, op64:
			p.fixed += 1 << s.op
		case opTime:
			p.fixed += event.KindTime.Width()
		case opString, opBytes:
			p.fixed += 2
		case opError, opSlice:
			p.fixed += 2
			p.flat = false
		}
	}
	return p, fields, w.omitted
}

func isPlainStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !t.ConvertibleTo(timeType)
}

// fields adds those of struct t, which lies at base, to the lists.
func (w *planner) fields(t reflect.Type, path string, base uintptr, fields []event.Field, steps []step) ([]event.Field, []step) {
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("diag"), ",")
		tagged := name != ""
		if !tagged {
			name = f.Name
		}
		switch {
		case name == "-" || f.Name == "_":
		case f.Anonymous && !tagged && isPlainStruct(f.Type):
			fields, steps = w.fields(f.Type, path, base+f.Offset, fields, steps)
		case !f.IsExported() && !tagged:
			w.omit(path+name, "it is not exported; export it or give it a diag tag")
		case slices.ContainsFunc(fields, func(g event.Field) bool { return g.Name == name }):
			w.omit(path+name, "an earlier field has this name; rename one with a diag tag")
		default:
			if typ, more, ok := w.value(f.Type, path+name, base+f.Offset); ok {
				fields, steps = append(fields, event.Field{Name: name, Type: typ}), append(steps, more...)
			}
		}
	}
	return fields, steps
}

// value plans one value at offset, or notes why it cannot.
func (w *planner) value(t reflect.Type, path string, offset uintptr) (event.Type, []step, bool) {
	if w.leaves++; w.leaves > maxFields {
		return w.omit(path, fmt.Sprintf("an event has at most %d fields", maxFields))
	}
	if kind, op, ok := scalar(t); ok {
		return event.Type{Kind: kind}, []step{{op: op, offset: offset}}, true
	}
	switch t.Kind() {
	case reflect.Struct:
		fields, steps := w.fields(t, path+".", offset, nil, nil)
		if len(fields) == 0 {
			return w.omit(path, fmt.Sprintf("its type, %v, has no field that can be recorded", t))
		}
		return event.Type{Kind: event.KindStruct, Fields: fields}, steps, true
	case reflect.Slice:
		if slices.Contains(w.within, t) {
			return w.omit(path, fmt.Sprintf("its type, %v, contains itself", t))
		}
		w.within = append(w.within, t)
		elem, each, ok := w.value(t.Elem(), path, 0)
		w.within = w.within[:len(w.within)-1]
		return event.Type{Kind: event.KindSlice, Elem: &elem},
			[]step{{op: opSlice, offset: offset, stride: t.Elem().Size(), each: each}}, ok
	}
	return w.omit(path, fmt.Sprintf("its type, %v, cannot be recorded; use a number, string, time, error, slice or struct", t))
}

func (w *planner) omit(path, reason string) (event.Type, []step, bool) {
	w.omitted = append(w.omitted, pipe.Omission{Field: path, Reason: reason})
	return event.Type{}, nil, false
}

// scalar classifies the types that take one step and contain no other.
func scalar(t reflect.Type) (event.Kind, op, bool) {
	switch k := t.Kind(); {
	case t == durationType:
		return event.KindDuration, op64, true
	case t == jsonType:
		return event.KindJSON, opBytes, true
	case k == reflect.Bool:
		return event.KindBool, op8, true
	case k >= reflect.Int && k <= reflect.Int64:
		return intKinds[t.Size()], numberOps[t.Size()], true
	case k >= reflect.Uint && k <= reflect.Uintptr:
		return uintKinds[t.Size()], numberOps[t.Size()], true
	case k == reflect.Float32:
		return event.KindFloat32, op32, true
	case k == reflect.Float64:
		return event.KindFloat64, op64, true
	case k == reflect.String:
		return event.KindString, opString, true
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return event.KindBytes, opBytes, true
	case k == reflect.Struct && t.ConvertibleTo(timeType):
		return event.KindTime, opTime, true
	case k == reflect.Interface && t.NumMethod() == 1 && t.Implements(errorType):
		return event.KindError, opError, true // one method, so it is laid out as error is
	}
	return 0, 0, false
}
