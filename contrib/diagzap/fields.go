package diagzap

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/diagpipe/diagpipe/diag/redact"
)

// newEncoder returns an encoder that writes a line's fields, and its logger's name, as one JSON object.
func newEncoder() zapcore.Encoder {
	return zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		NameKey:        "logger",
		EncodeTime:     zapcore.RFC3339NanoTimeEncoder,
		EncodeDuration: zapcore.NanosDurationEncoder,

		NewReflectedEncoder: func(w io.Writer) zapcore.ReflectedEncoder { return reflectedEncoder{w} },
	})
}

// reflectedEncoder stands in for encoding/json, which knows nothing of diag:"-".
type reflectedEncoder struct{ io.Writer }

func (e reflectedEncoder) Encode(value any) error {
	_, err := e.Write(redact.Marshal(value))
	return err
}

// withBytesReflected passes bytes to reflectedEncoder, which masks the secrets in them. zap's
// own encoder would turn them into base64 first.
func withBytesReflected(fields []zapcore.Field) []zapcore.Field {
	isBytes := func(field zapcore.Field) bool { return field.Type == zapcore.BinaryType }
	if !slices.ContainsFunc(fields, isBytes) {
		return fields
	}
	fields = slices.Clone(fields)
	for i, field := range fields {
		if isBytes(field) {
			fields[i].Type = zapcore.ReflectType
		}
	}
	return fields
}

// withoutMethods returns a copy of fields that can be encoded with no call to the host's code.
func withoutMethods(fields []zapcore.Field) []zapcore.Field {
	fields = slices.Clone(fields)
	for i, field := range fields {
		switch field.Type {
		case zapcore.ReflectType, zapcore.StringerType, zapcore.ErrorType:
			fields[i] = zap.Reflect(field.Key, redact.Data(field.Interface))
		case zapcore.ArrayMarshalerType, zapcore.ObjectMarshalerType:
			if !isPlainArray(field.Interface) {
				fields[i] = zap.String(field.Key, fmt.Sprintf("(%T)", field.Interface))
			}
		case zapcore.InlineMarshalerType:
			fields[i] = zap.Skip()
		}
	}
	return fields
}

// isPlainArray reports whether v is from zap.Strings, zap.Ints or the like.
func isPlainArray(v any) bool {
	t := reflect.TypeOf(v)
	return t != nil && t.Kind() == reflect.Slice && t.PkgPath() == "go.uber.org/zap" &&
		(t.Elem().PkgPath() == "time" || t.Elem().PkgPath() == "" && t.Elem().NumMethod() == 0)
}

// newLink returns a core with a copy of fields. A few fields share its allocation.
func newLink(fields []zapcore.Field) *core {
	link := new(struct {
		core
		room [2]zapcore.Field
	})
	link.fields = append(link.room[:0], fields...)
	return &link.core
}

// dropChangeable replaces the fields whose values their owner may change once With has
// returned. Encoding them now would cost while nobody listens, and later would be a race.
func dropChangeable(fields []zapcore.Field) {
	for i, field := range fields {
		switch field.Type {
		case zapcore.ArrayMarshalerType, zapcore.ObjectMarshalerType, zapcore.BinaryType, zapcore.ByteStringType, zapcore.ReflectType, zapcore.StringerType:
			if field.Interface != nil && !isContext(field) {
				fields[i] = zapcore.Field{Key: field.Key, Type: zapcore.StringType, String: "(set before the recording)"}
			}
		case zapcore.InlineMarshalerType:
			fields[i] = zapcore.Field{Type: zapcore.SkipType}
		}
	}
}

// splitContext returns the fields that hold no context, and the first context, or else otherwise.
// A context is never printed, since its text shows all the values in it.
func splitContext(fields []zapcore.Field, otherwise context.Context) ([]zapcore.Field, context.Context) {
	i := slices.IndexFunc(fields, isContext)
	if i < 0 {
		return fields, otherwise
	}
	return slices.DeleteFunc(slices.Clone(fields), isContext), fields[i].Interface.(context.Context)
}

func isContext(field zapcore.Field) bool {
	_, ok := field.Interface.(context.Context)
	return ok
}
