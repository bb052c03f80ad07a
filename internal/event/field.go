package event

// decoderAt returns a decoder at a field. If r has no field of that name and kind, the
// decoder gives zero values.
func (r *Record) decoderAt(name string, kind Kind) Decoder {
	d := NewDecoder(r.Payload)
	for i := range r.Schema.Fields {
		f := &r.Schema.Fields[i]
		if f.Name == name && f.Kind == kind {
			return d
		}
		d.Skip(&f.Type)
	}
	return Decoder{}
}

// TextField returns a string field, or "" if r has none of that name.
func (r *Record) TextField(name string) string {
	d := r.decoderAt(name, KindString)
	return string(d.Bytes())
}

// IntField returns an integer, a duration or a bool, or 0 if r has none of that name and kind.
func (r *Record) IntField(name string, kind Kind) int64 {
	d := r.decoderAt(name, kind)
	if KindInt8 <= kind && kind <= KindInt64 {
		return d.Int(kind)
	}
	return int64(d.Uint(kind))
}
