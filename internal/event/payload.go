package event

import (
	"encoding/binary"
	"math"
	"time"
)

// MaxPayload is the most bytes that an event's fields take. In UTF-16, as
// NetTrace stores text, that stays under the 32 KiB that its readers can decode.
const MaxPayload = 16000

// AppendString appends a value of KindString, KindBytes or KindJSON.
func AppendString[S ~string | ~[]byte](payload []byte, s S) []byte {
	return append(binary.AppendUvarint(payload, uint64(len(s))), s...)
}

// AppendTime appends a value of KindTime.
func AppendTime(payload []byte, t time.Time) []byte {
	payload = binary.LittleEndian.AppendUint64(payload, uint64(t.Unix()))
	return binary.LittleEndian.AppendUint32(payload, uint32(t.Nanosecond()))
}

// Decoder reads a payload's values in order. Past the end of a damaged payload
// it gives zero values, and never panics.
type Decoder struct {
	rest  []byte
	short bool
}

// NewDecoder returns a decoder at the start of payload.
func NewDecoder(payload []byte) Decoder { return Decoder{rest: payload} }

// Short reports whether a read ran past the payload's end.
func (d *Decoder) Short() bool { return d.short }

// Rest returns what has not been read.
func (d *Decoder) Rest() []byte { return d.rest }

// Take returns the next n bytes, or nil if there are fewer.
func (d *Decoder) Take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

// Uint reads an unsigned integer or a bool, or the bits of any other number.
func (d *Decoder) Uint(k Kind) uint64 {
	switch b := d.Take(uint64(k.Width())); len(b) {
	case 8:
		return binary.LittleEndian.Uint64(b)
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 1:
		return uint64(b[0])
	}
	return 0
}

// Int reads a signed integer or a duration.
func (d *Decoder) Int(k Kind) int64 {
	unused := 64 - 8*k.Width()
	return int64(d.Uint(k)) << unused >> unused
}

// Float reads a float of either width.
func (d *Decoder) Float(k Kind) float64 {
	if k == KindFloat32 {
		return float64(math.Float32frombits(uint32(d.Uint(k))))
	}
	return math.Float64frombits(d.Uint(k))
}

// Time reads a time, in UTC.
func (d *Decoder) Time() time.Time {
	return time.Unix(d.Int(KindInt64), int64(d.Uint(KindUint32))).UTC()
}

// Uvarint reads a length.
func (d *Decoder) Uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.short = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// Bytes reads a string, bytes or JSON. The result is part of the payload.
func (d *Decoder) Bytes() []byte { return d.Take(d.Uvarint()) }

// ErrorText reads an error. It reports false for nil.
func (d *Decoder) ErrorText() ([]byte, bool) {
	n := d.Uvarint()
	if n == 0 {
		return nil, false
	}
	return d.Take(n - 1), true
}

// Count reads the length of a slice. Every element takes a byte at least, which
// bounds the work that a damaged count can cause.
func (d *Decoder) Count() int {
	n := d.Uvarint()
	if n > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
		return 0
	}
	return int(n)
}

// Skip passes over one value.
func (d *Decoder) Skip(t *Type) {
	switch t.Kind {
	case KindString, KindBytes, KindJSON:
		d.Bytes()
	case KindError:
		d.ErrorText()
	case KindSlice:
		for range d.Count() {
			d.Skip(t.Elem)
		}
	case KindStruct:
		for i := range t.Fields {
			d.Skip(&t.Fields[i].Type)
		}
	default:
		d.Take(uint64(t.Kind.Width()))
	}
}

// Value reads one value as a bool, int64, uint64, float64, time.Duration,
// time.Time, string, []byte, JSON, []any or map[string]any. An error is its text,
// or nil. The result does not refer to the payload.
func (d *Decoder) Value(t *Type) any {
	switch t.Kind {
	case KindBool:
		return d.Uint(t.Kind) != 0
	case KindInt8, KindInt16, KindInt32, KindInt64:
		return d.Int(t.Kind)
	case KindUint8, KindUint16, KindUint32, KindUint64:
		return d.Uint(t.Kind)
	case KindFloat32, KindFloat64:
		return d.Float(t.Kind)
	case KindDuration:
		return time.Duration(d.Int(t.Kind))
	case KindTime:
		return d.Time()
	case KindString:
		return string(d.Bytes())
	case KindBytes:
		return append([]byte{}, d.Bytes()...)
	case KindJSON:
		return append(JSON{}, d.Bytes()...)
	case KindError:
		if text, ok := d.ErrorText(); ok {
			return string(text)
		}
	case KindSlice:
		values := make([]any, d.Count())
		for i := range values {
			values[i] = d.Value(t.Elem)
		}
		return values
	case KindStruct:
		return d.values(t.Fields)
	}
	return nil
}

func (d *Decoder) values(fields []Field) map[string]any {
	values := make(map[string]any, len(fields))
	for i := range fields {
		values[fields[i].Name] = d.Value(&fields[i].Type)
	}
	return values
}

// Values returns the record's fields by name, as [Decoder.Value] gives them.
func (r *Record) Values() map[string]any {
	d := NewDecoder(r.Payload)
	return d.values(r.Schema.Fields)
}
