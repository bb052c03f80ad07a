// Package event is the model that every stage after collection shares: what an
// event type looks like ([Schema]), one occurrence of it ([Record]), and a
// source of occurrences ([Reader]). A live session, a capture and a file all
// present themselves as a Reader, so one exporter serves them all.
package event

// Level is an event's severity. Lower is more severe.
type Level uint8

// The levels, numbered as EventPipe numbers them.
const (
	Critical Level = iota + 1
	Error
	Warning
	Informational
	Verbose
)

var levelNames = [...]string{"", "critical", "error", "warning", "informational", "verbose"}

// String returns the level's name in streams, or "" for no level.
func (l Level) String() string {
	if int(l) >= len(levelNames) {
		return ""
	}
	return levelNames[l]
}

// Kind says how a value is laid out in a payload. Numbers are little-endian.
type Kind uint8

// The kinds, each with its layout.
const (
	KindBool Kind = iota + 1 // one byte, 0 or 1
	KindInt8                 // integers and floats take their own width
	KindInt16
	KindInt32
	KindInt64
	KindUint8
	KindUint16
	KindUint32
	KindUint64
	KindFloat32
	KindFloat64
	KindDuration // int64 nanoseconds
	KindTime     // int64 Unix seconds, then uint32 nanoseconds
	KindString   // uvarint length, then bytes that need not be UTF-8
	KindBytes    // as KindString
	KindJSON     // as KindString; see [JSON]
	KindError    // uvarint length plus one, then the text; 0 is nil
	KindSlice    // uvarint count, then the elements
	KindStruct   // the fields, in order
)

var kinds = [...]struct {
	name  string
	width int
}{
	KindBool: {"bool", 1},
	KindInt8: {"int8", 1}, KindInt16: {"int16", 2}, KindInt32: {"int32", 4}, KindInt64: {"int64", 8},
	KindUint8: {"uint8", 1}, KindUint16: {"uint16", 2}, KindUint32: {"uint32", 4}, KindUint64: {"uint64", 8},
	KindFloat32: {"float32", 4}, KindFloat64: {"float64", 8},
	KindDuration: {"duration", 8}, KindTime: {"time", 12},
	KindString: {"string", 0}, KindBytes: {"bytes", 0}, KindJSON: {"json", 0}, KindError: {"error", 0},
	KindSlice: {"slice", 0}, KindStruct: {"struct", 0},
}

// String returns the kind's name.
func (k Kind) String() string { return kinds[k].name }

// Width returns the bytes that a value of this kind takes, or 0 if that varies.
func (k Kind) Width() int { return kinds[k].width }

// JSON is the type of a built-in event's field whose keys are not known in
// advance, such as a log record's attributes. It holds one JSON value on one
// line, which streams embed as it is. A value that is empty or not valid, as
// after a cut or from a damaged file, must be shown as a string instead.
type JSON []byte

// Type is the type of a field or of a slice's elements.
type Type struct {
	Kind   Kind
	Elem   *Type   // for KindSlice
	Fields []Field // for KindStruct
}

// String returns the type as /providers shows it.
func (t Type) String() string {
	if t.Kind == KindSlice {
		return "[]" + t.Elem.String()
	}
	return t.Kind.String()
}

// Field is a named part of a payload.
type Field struct {
	Name string
	Type
}

// Schema describes one event type. It never changes once made, and a Reader
// gives the same pointer for the same type, so it may key a cache. Two schemas
// may share a provider and a name, as go.log's do for each level.
type Schema struct {
	Provider string
	Name     string
	Level    Level // 0 for the records of [DiagProvider]
	Keywords uint64
	Fields   []Field

	Role    Role
	Measure Measure // for RoleSample

	// Bulk marks pieces of an attachment, such as the runtime's execution
	// trace. They are not events: they have no Seq, filters pass them by, and
	// only formats that can carry them do so.
	Bulk bool
}
