package diagzap

import (
	"context"
	"slices"

	"go.uber.org/zap/zapcore"
)

// newEncoder returns an encoder that writes a line's fields, and its logger's name, as one JSON object.
func newEncoder() zapcore.Encoder {
	return zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		NameKey:        "logger",
		EncodeTime:     zapcore.RFC3339NanoTimeEncoder,
		EncodeDuration: zapcore.NanosDurationEncoder,
	})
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
