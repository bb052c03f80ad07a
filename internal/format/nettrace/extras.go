package nettrace

import (
	"encoding/binary"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// extras is a set of the things that a record may have beside its fields. In a
// row they follow the fields, in this order.
type extras uint8

const (
	extraSeq extras = 1 << iota // only where it is not the last one plus 1
	extraStart
	extraActivity
	extraParent
	extraDuration // its presence is Record.Ends
	extraFailure
	extraCut
)

// extraFields declares the extras, by bit. New ones go at the end, where older
// readers take them for trailing bytes.
var extraFields = [...]wireField{
	{"diag.seq", codeVarUint},
	{"diag.ageNs", codeVarInt}, // Time less Start
	{"diag.activity", codeVarUint},
	{"diag.parent", codeVarUint},
	{"diag.durationNs", codeVarInt},
	{"diag.failure", codeUTF16},
	{"diag.cut", codeBool32},
}

// extrasOf returns what r needs, where a reader would assume impliedSeq.
func extrasOf(r *event.Record, impliedSeq uint64) (x extras) {
	if r.Seq != impliedSeq {
		x |= extraSeq
	}
	if r.Start != 0 {
		x |= extraStart
	}
	if r.Activity != 0 {
		x |= extraActivity
	}
	if r.Cut {
		x |= extraCut
	}
	if !r.Ends {
		return x
	}
	if r.Parent != 0 {
		x |= extraParent
	}
	if r.Failure != "" {
		x |= extraFailure
	}
	return x | extraDuration
}

func (x extras) encode(b []byte, r *event.Record) []byte {
	if x&extraSeq != 0 {
		b = binary.AppendUvarint(b, r.Seq)
	}
	if x&extraStart != 0 {
		b = binary.AppendVarint(b, r.Time-r.Start)
	}
	if x&extraActivity != 0 {
		b = binary.AppendUvarint(b, r.Activity)
	}
	if x&extraParent != 0 {
		b = binary.AppendUvarint(b, r.Parent)
	}
	if x&extraDuration != 0 {
		b = binary.AppendVarint(b, int64(r.Duration))
	}
	if x&extraFailure != 0 {
		b = appendUTF16(b, []byte(r.Failure))
	}
	if x&extraCut != 0 {
		b = le.AppendUint32(b, 1)
	}
	return b
}

func (x extras) decode(s *scanner, r *event.Record) {
	if x&extraSeq != 0 {
		r.Seq = s.uvarint()
	}
	if x&extraStart != 0 {
		r.Start = r.Time - s.varint()
	}
	if x&extraActivity != 0 {
		r.Activity = s.uvarint()
	}
	if x&extraParent != 0 {
		r.Parent = s.uvarint()
	}
	if x&extraDuration != 0 {
		r.Ends, r.Duration = true, time.Duration(s.varint())
	}
	if x&extraFailure != 0 {
		r.Failure = string(s.text(nil))
	}
	if x&extraCut != 0 {
		r.Cut = s.fixed(4) != 0
	}
}

func (s *scanner) varint() int64 {
	v := s.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// seqCounter knows the Seq of a record that states none: 0 for a piece of an
// attachment, else one more than the record before.
type seqCounter struct{ last uint64 }

func (c *seqCounter) implied(s *event.Schema) uint64 {
	if s.Bulk {
		return 0
	}
	return c.last + 1
}

func (c *seqCounter) saw(r *event.Record) {
	if !r.Schema.Bulk {
		c.last = r.Seq
	}
}
