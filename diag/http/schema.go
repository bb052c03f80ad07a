package diaghttp

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// schemas describes Go types in JSON Schema, as encoding/json writes them. Responses
// are described by the very types that they are made from, so the two cannot drift apart.
type schemas struct {
	named object // under components/schemas
}

func newSchemas() *schemas { return &schemas{named: object{}} }

func (s *schemas) of(t reflect.Type) object {
	switch {
	case t.Kind() == reflect.Pointer:
		return object{"anyOf": []object{s.of(t.Elem()), {"type": "null"}}}
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": "integer", "format": "int64", "description": "Nanoseconds."}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		return object{}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		return object{"type": "integer", "format": "int64"}
	case kind == reflect.Float32, kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return object{"type": "string"}
	case kind == reflect.Slice, kind == reflect.Array:
		return object{"type": "array", "items": s.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Struct && schemaNames[t] != "":
		return s.declare(schemaNames[t], t)
	case kind == reflect.Struct:
		return s.ofStruct(t)
	}
	return object{}
}

// declare describes a named struct once, which also ends the descent into one that holds itself.
func (s *schemas) declare(name string, t reflect.Type) object {
	if s.named[name] == nil {
		s.named[name] = object{}
		s.named[name] = s.ofStruct(t)
	}
	return object{"$ref": "#/components/schemas/" + name}
}

func (s *schemas) ofStruct(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" || field.Anonymous && name == "" {
			continue
		}
		name = cmp.Or(name, field.Name)
		properties[name] = s.of(field.Type)
		if strings.Contains(options, "string") {
			properties[name] = object{"type": "string"}
		}
		if !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	return object{"type": "object", "properties": properties, "required": required}
}

// streamLine describes one line of NDJSON. The exporter writes lines by hand, for
// speed; a test holds its output to this.
type streamLine struct {
	Seq      uint64            `json:"seq"`
	Time     time.Time         `json:"time"`
	Provider string            `json:"provider"`
	Event    string            `json:"event"`
	Level    string            `json:"level,omitempty"`
	Role     string            `json:"role,omitempty"`
	Measure  string            `json:"measure,omitempty"`
	Unit     string            `json:"unit,omitempty"`
	Fields   map[string]any    `json:"fields"`
	Activity uint64            `json:"activity,omitempty"`
	Parent   uint64            `json:"parent,omitempty"`
	Start    time.Time         `json:"start,omitzero"`
	Duration time.Duration     `json:"durationNs,omitempty"`
	Failure  string            `json:"error,omitempty"`
	Cut      bool              `json:"cut,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Stack    []stackFrame      `json:"stack,omitempty"`
}

type stackFrame struct {
	Func    string `json:"func"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Inlined bool   `json:"inlined,omitempty"`
	User    bool   `json:"user,omitempty"`
	Waits   bool   `json:"waits,omitempty"`
}
