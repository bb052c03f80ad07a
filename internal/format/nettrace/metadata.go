package nettrace

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// NetTrace's type codes.
const (
	codeObject   = 1
	codeBool32   = 3
	codeInt8     = 5
	codeUint8    = 6
	codeInt16    = 7
	codeUint16   = 8
	codeInt32    = 9
	codeUint32   = 10
	codeInt64    = 11
	codeUint64   = 12
	codeFloat32  = 13
	codeFloat64  = 14
	codeUTF16    = 18
	codeArray    = 19
	codeVarInt   = 20
	codeVarUint  = 21
	codeUTF8Unit = 23
)

// The optional properties of a metadata row.
const (
	propOpcode      = 1
	propKeywords    = 3
	propTemplate    = 4
	propDescription = 5
	propPair        = 6
	propGUID        = 7
	propLevel       = 8
	propVersion     = 9
)

// Our keys among those properties.
const (
	// roleKey says what the rows are. Rows with no known role are skipped.
	roleKey   = "diagpipe.role"
	roleEvent = "event"
	roleBulk  = "bulk"
	roleFile  = "file"
	// meaningKey is the schema's event.Role. Only the first release leaves it out.
	meaningKey = "diagpipe.meaning"
	// measureKey and unitKey are a sample's event.Measure.
	measureKey = "diagpipe.measure"
	unitKey    = "diagpipe.unit"
	// schemaKey is the same in all the metadata rows of one schema.
	schemaKey = "diagpipe.schema"
	// kindsKey names the kind of each of the schema's types, depth first. It
	// tells a duration from an int64, and where the extras begin.
	kindsKey = "diagpipe.kinds"
)

// maxTypeDepth bounds the recursion that a file can cause.
const maxTypeDepth = 100

// storedKinds is how each kind is stored. The names are part of the layout. Where
// kinds share a code, the first is what a kind of a later release is read as.
var storedKinds = [...]struct {
	kind event.Kind
	name string
	code byte
}{
	{event.KindInt8, "int8", codeInt8},
	{event.KindInt16, "int16", codeInt16},
	{event.KindInt32, "int32", codeInt32},
	{event.KindInt64, "int64", codeInt64},
	{event.KindUint8, "uint8", codeUint8},
	{event.KindUint16, "uint16", codeUint16},
	{event.KindUint32, "uint32", codeUint32},
	{event.KindUint64, "uint64", codeUint64},
	{event.KindFloat32, "float32", codeFloat32},
	{event.KindFloat64, "float64", codeFloat64},
	{event.KindString, "string", codeUTF16},
	{event.KindSlice, "slice", codeArray},
	{event.KindStruct, "struct", codeObject},
	{event.KindBool, "bool", codeBool32},
	{event.KindDuration, "duration", codeInt64},
	{event.KindTime, "time", codeObject},
	{event.KindBytes, "bytes", codeArray},
	{event.KindJSON, "json", codeUTF16},
	{event.KindError, "error", codeUTF16},
}

// timeFields is how other readers see a time. NetTrace's own type stops at
// milliseconds, and TraceEvent reads it in another layout than the specified one.
var timeFields = []event.Field{
	{Name: "unixSeconds", Type: event.Type{Kind: event.KindInt64}},
	{Name: "nanoseconds", Type: event.Type{Kind: event.KindUint32}},
}

// typeCode returns the code that stores k. A bool takes four bytes, since
// TraceEvent rejects a file with the one-byte kind. In a slice, which could then
// outgrow a row, it is a plain byte.
func typeCode(k event.Kind, inSlice bool) byte {
	if k == event.KindBool && inSlice {
		return codeUint8
	}
	for _, s := range storedKinds {
		if s.kind == k {
			return s.code
		}
	}
	return 0
}

// wireField is a field given by its type code. An array is one of UTF-8 bytes.
type wireField struct {
	name string
	code byte
}

func (f wireField) append(b []byte) []byte {
	return appendSized(b, func(b []byte) []byte {
		if b = append(event.AppendString(b, f.name), f.code); f.code == codeArray {
			b = append(b, codeUTF8Unit)
		}
		return b
	})
}

// appendRowHead appends how every metadata row begins, up to its fields.
func appendRowHead(b []byte, id uint64, provider string, eventID uint64, name string, fields int) []byte {
	b = event.AppendString(binary.AppendUvarint(b, id), provider)
	b = event.AppendString(binary.AppendUvarint(b, eventID), name)
	return le.AppendUint16(b, uint16(fields))
}

// appendMetadata appends the row that describes records of s with the extras x.
// The row's id is its event id too: TraceEvent keeps one layout for each of those.
func appendMetadata(b []byte, id, schemaID uint64, role string, s *event.Schema, x extras) []byte {
	var trailing []wireField
	for i, f := range extraFields {
		if x&(1<<i) != 0 {
			trailing = append(trailing, f)
		}
	}
	return appendSized(b, func(b []byte) []byte {
		b = appendRowHead(b, id, s.Provider, id, s.Name, len(s.Fields)+len(trailing))
		b = appendFields(b, s.Fields, false)
		for _, f := range trailing {
			b = f.append(b)
		}
		return appendSized(b, func(b []byte) []byte {
			// With no opcode, TraceEvent would take "Start" or "Stop" off the name.
			b = append(b, propOpcode, 0, propLevel, byte(s.Level))
			b = le.AppendUint64(append(b, propKeywords), s.Keywords)
			b = append(append(b, propGUID), providerGUID(s.Provider)...)
			b = appendPair(append(b, propPair), roleKey, role)
			b = appendPair(append(b, propPair), schemaKey, strconv.FormatUint(schemaID, 10))
			b = appendPair(append(b, propPair), meaningKey, string(s.Role))
			if s.Role == event.RoleSample {
				b = appendPair(append(b, propPair), measureKey, s.Measure.Name)
				b = appendPair(append(b, propPair), unitKey, s.Measure.Unit)
			}
			var kinds []string
			for i := range s.Fields {
				kinds = appendKinds(kinds, &s.Fields[i].Type)
			}
			return appendPair(append(b, propPair), kindsKey, strings.Join(kinds, " "))
		})
	})
}

func appendFields(b []byte, fields []event.Field, inSlice bool) []byte {
	for i := range fields {
		b = appendSized(b, func(b []byte) []byte {
			return appendType(event.AppendString(b, fields[i].Name), &fields[i].Type, inSlice)
		})
	}
	return b
}

func appendType(b []byte, t *event.Type, inSlice bool) []byte {
	b = append(b, typeCode(t.Kind, inSlice))
	switch t.Kind {
	case event.KindBytes:
		return append(b, codeUint8)
	case event.KindSlice:
		return appendType(b, t.Elem, true)
	case event.KindTime:
		return appendFields(le.AppendUint16(b, uint16(len(timeFields))), timeFields, inSlice)
	case event.KindStruct:
		return appendFields(le.AppendUint16(b, uint16(len(t.Fields))), t.Fields, inSlice)
	}
	return b
}

func appendKinds(names []string, t *event.Type) []string {
	for _, s := range storedKinds {
		if s.kind == t.Kind {
			names = append(names, s.name)
		}
	}
	if t.Elem != nil {
		names = appendKinds(names, t.Elem)
	}
	for i := range t.Fields {
		names = appendKinds(names, &t.Fields[i].Type)
	}
	return names
}

func typeDepth(t *event.Type) (depth int) {
	if t.Elem != nil {
		depth = typeDepth(t.Elem)
	}
	for i := range t.Fields {
		depth = max(depth, typeDepth(&t.Fields[i].Type))
	}
	return depth + 1
}

// providerGUID derives a provider's GUID from its name. It is marked as version
// 8, because dotnet-trace takes a version 5 GUID for a .NET EventSource and
// charges time to its events as if they were samples.
func providerGUID(name string) []byte {
	h := fnv.New128a()
	h.Write([]byte(name))
	guid := h.Sum(nil)
	guid[7] = guid[7]&0x0F | 0x80
	guid[8] = guid[8]&0x3F | 0x80
	return guid
}

// rowType is a metadata row, as read.
type rowType struct {
	id       uint64
	role     string // "" for rows that mean nothing to this release
	schemaID string
	schema   *event.Schema
	plan     plan
	extras   extras
}

// parseMetadata reads one row, and reports whether it makes sense.
func parseMetadata(s scanner) (*rowType, bool) {
	t := &rowType{id: s.uvarint(), schema: &event.Schema{Provider: s.string()}}
	s.uvarint() // the event id
	t.schema.Name = s.string()
	var fields []scanner
	for n := s.fixed(2); n > 0 && !s.bad; n-- {
		fields = append(fields, s.sized())
	}
	props := s.sized()
	pairs := parseProperties(&props, t.schema)
	if role := pairs[roleKey]; role == roleEvent || role == roleBulk || role == roleFile {
		t.role, t.schemaID, t.schema.Bulk = role, pairs[schemaKey], role == roleBulk
	} else {
		return t, !props.bad
	}
	if meaning, ok := pairs[meaningKey]; ok {
		t.schema.Role, t.schema.Measure = event.Role(meaning), event.Measure{Name: pairs[measureKey], Unit: pairs[unitKey]}
	} else {
		setRoleByName(t.schema)
	}

	p := typeParser{kinds: strings.Fields(pairs[kindsKey])}
	for ; len(p.kinds) > 0 && len(fields) > 0; fields = fields[1:] {
		t.schema.Fields = append(t.schema.Fields, p.field(fields[0], false, 1))
	}
	if props.bad || p.bad || len(p.kinds) > 0 {
		return nil, false
	}
	for _, f := range fields {
		i := slices.Index(extraFields[:], wireField{f.string(), byte(f.fixed(1))})
		if i < 0 || t.extras>>i != 0 {
			break
		}
		t.extras |= 1 << i
	}
	t.plan = newPlan(t.schema.Fields)
	return t, true
}

func parseProperties(s *scanner, schema *event.Schema) map[string]string {
	pairs := map[string]string{}
	for s.more() {
		switch s.fixed(1) {
		case propLevel:
			schema.Level = event.Level(s.fixed(1))
		case propKeywords:
			schema.Keywords = s.fixed(8)
		case propPair:
			key := s.string()
			pairs[key] = s.string()
		case propOpcode, propVersion:
			s.take(1)
		case propTemplate, propDescription:
			s.take(s.uvarint())
		case propGUID:
			s.take(16)
		default:
			return pairs // its length is not known, so nothing after it can be read
		}
	}
	return pairs
}

// typeParser reads types, matching each with the next name under kindsKey.
type typeParser struct {
	kinds []string
	bad   bool
}

func (p *typeParser) field(s scanner, inSlice bool, depth int) event.Field {
	f := event.Field{Name: s.string(), Type: p.typ(&s, inSlice, depth)}
	p.bad = p.bad || s.bad
	return f
}

func (p *typeParser) typ(s *scanner, inSlice bool, depth int) event.Type {
	t := event.Type{Kind: p.kind(byte(s.fixed(1)), inSlice)}
	if t.Kind == 0 || depth > maxTypeDepth {
		p.bad = true
		return t
	}
	switch t.Kind {
	case event.KindSlice:
		t.Elem = new(p.typ(s, true, depth+1))
	case event.KindStruct:
		for n := s.fixed(2); n > 0 && !p.bad; n-- {
			t.Fields = append(t.Fields, p.field(s.sized(), inSlice, depth+1))
		}
	}
	return t
}

// kind returns the next kind, which code must suit, or 0.
func (p *typeParser) kind(code byte, inSlice bool) (kind event.Kind) {
	if len(p.kinds) == 0 {
		return 0
	}
	name := p.kinds[0]
	p.kinds = p.kinds[1:]
	for _, s := range storedKinds {
		if typeCode(s.kind, inSlice) == code && (kind == 0 || s.name == name) {
			kind = s.kind
		}
	}
	return kind
}

// startsLike reports whether s is known, or is known with fields added at the end.
func startsLike(s, known *event.Schema) bool {
	n := len(known.Fields)
	return s.Provider == known.Provider && s.Name == known.Name && len(s.Fields) >= n &&
		slices.EqualFunc(s.Fields[:n], known.Fields, func(a, b event.Field) bool { return a.Name == b.Name && a.Kind == b.Kind })
}
