package event

import "encoding/binary"

// These help to write and read the records that are attached to a recording, which no provider packs.

// FieldOf returns a field that holds one value of a kind.
func FieldOf(name string, kind Kind) Field { return Field{Name: name, Type: Type{Kind: kind}} }

// IsBulk reports whether r is of the bulk schema s. It goes by name, since a file's reader makes schemas of its own.
func (r *Record) IsBulk(s *Schema) bool {
	return r.Schema.Bulk && r.Schema.Provider == s.Provider && r.Schema.Name == s.Name
}

// AppendUint64s appends values to a payload.
func AppendUint64s(payload []byte, values ...uint64) []byte {
	for _, v := range values {
		payload = binary.LittleEndian.AppendUint64(payload, v)
	}
	return payload
}
