package export

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// jsonField is a field of a schema, with the text around its value worked out.
type jsonField struct {
	key      string   // `,"name":`, without the comma for an object's first
	shortKey [16]byte // the same, if it fits: a copy of fixed size takes no call
	kind     event.Kind
	elem     *jsonField
	fields   []jsonField
}

// planFields prepares fields for appendFields, and returns the plan's size in bytes.
func planFields(fields []event.Field) (plan []jsonField, size int) {
	plan = make([]jsonField, len(fields))
	for i := range fields {
		var key []byte
		if i > 0 {
			key = append(key, ',')
		}
		key = append(appendString(key, fields[i].Name), ':')
		value, valueSize := planType(&fields[i].Type)
		value.key = string(key)
		copy(value.shortKey[:], key)
		plan[i] = value
		size += valueSize + 2*len(key)
	}
	return plan, size
}

func planType(t *event.Type) (f jsonField, size int) {
	const overhead = 128
	f.kind = t.Kind
	switch t.Kind {
	case event.KindSlice:
		f.elem = new(jsonField)
		*f.elem, size = planType(t.Elem)
	case event.KindStruct:
		f.fields, size = planFields(t.Fields)
	}
	return f, size + overhead
}

// appendFields appends the members of a JSON object, without its braces.
func appendFields(b []byte, fields []jsonField, d *event.Decoder) []byte {
	for i := range fields {
		f := &fields[i]
		if n := len(b); len(f.key) <= len(f.shortKey) && cap(b)-n >= len(f.shortKey) {
			*(*[len(f.shortKey)]byte)(b[n : n+len(f.shortKey)]) = f.shortKey
			b = b[:n+len(f.key)]
		} else {
			b = append(b, f.key...)
		}
		// The commonest kinds are spared a call, and the look-up of their width.
		switch f.kind {
		case event.KindInt64, event.KindDuration:
			b = appendInt(b, int64(take64(d)))
		case event.KindFloat64:
			b = appendFloat(b, math.Float64frombits(take64(d)), 64)
		case event.KindString:
			b = appendString(b, d.Bytes())
		default:
			b = appendValue(b, f, d)
		}
	}
	return b
}

func take64(d *event.Decoder) uint64 {
	if b := d.Take(8); len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func appendValue(b []byte, f *jsonField, d *event.Decoder) []byte {
	switch f.kind {
	case event.KindBool:
		if d.Uint(f.kind) != 0 {
			return append(b, "true"...)
		}
		return append(b, "false"...)
	case event.KindInt8, event.KindInt16, event.KindInt32, event.KindInt64, event.KindDuration:
		return appendInt(b, d.Int(f.kind))
	case event.KindUint8, event.KindUint16, event.KindUint32, event.KindUint64:
		return appendUint(b, d.Uint(f.kind))
	case event.KindFloat32, event.KindFloat64:
		return appendFloat(b, d.Float(f.kind), 8*f.kind.Width())
	case event.KindTime:
		return append(d.Time().AppendFormat(append(b, '"'), time.RFC3339Nano), '"')
	case event.KindString:
		return appendString(b, d.Bytes())
	case event.KindBytes:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), d.Bytes()), '"')
	case event.KindJSON:
		return appendEmbedded(b, d.Bytes())
	case event.KindError:
		if text, ok := d.ErrorText(); ok {
			return appendString(b, text)
		}
	case event.KindSlice:
		b = append(b, '[')
		for i, n := 0, d.Count(); i < n && !d.Short(); i++ {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendValue(b, f.elem, d)
		}
		return append(b, ']')
	case event.KindStruct:
		return append(appendFields(append(b, '{'), f.fields, d), '}')
	}
	return append(b, "null"...)
}

// appendLabels appends labels as a JSON object.
func appendLabels(b []byte, labels []event.Label) []byte {
	b = append(b, '{')
	for i, l := range labels {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(append(appendString(b, l.Key), ':'), l.Value)
	}
	return append(b, '}')
}
