package nettrace

import (
	"encoding/binary"
	"math"

	"github.com/diagpipe/diagpipe/internal/event"
)

// A plan converts one schema's payloads to and from the layout in a file. Structs
// are flattened, and neighbours that are the same in both layouts are one copy.
type plan []step

type step struct {
	op    op
	width uint64 // for opCopy
	elem  plan   // for opSlice
	names uint64 // for opSlice: what spelling out an element adds to its values
}

type op uint8

const (
	opCopy op = iota
	opBool
	opText
	opError
	opSlice
)

// byteElement is the element of a []byte, which is laid out as any slice is.
var byteElement = plan{{op: opCopy, width: 1}}

func newPlan(fields []event.Field) plan {
	return plan(nil).add(&event.Type{Kind: event.KindStruct, Fields: fields}, false)
}

func (p plan) add(t *event.Type, inSlice bool) plan {
	switch t.Kind {
	case event.KindStruct:
		for i := range t.Fields {
			p = p.add(&t.Fields[i].Type, inSlice)
		}
		return p
	case event.KindSlice:
		return append(p, step{op: opSlice, elem: plan(nil).add(t.Elem, true), names: namesSize(t.Elem)})
	case event.KindBytes:
		return append(p, step{op: opSlice, elem: byteElement})
	case event.KindString, event.KindJSON:
		return append(p, step{op: opText})
	case event.KindError:
		return append(p, step{op: opError})
	}
	if typeCode(t.Kind, inSlice) == codeBool32 {
		return append(p, step{op: opBool})
	}
	if len(p) == 0 || p[len(p)-1].op != opCopy {
		p = append(p, step{op: opCopy})
	}
	p[len(p)-1].width += uint64(t.Kind.Width())
	return p
}

// namesSize is about the text round a value of t, apart from that in its slices.
func namesSize(t *event.Type) uint64 {
	size := uint64(2)
	for i := range t.Fields {
		size += uint64(len(t.Fields[i].Name)) + namesSize(&t.Fields[i].Type)
	}
	return size
}

// flat reports whether the plan does nothing but copy, and how many bytes.
func (p plan) flat() (width uint64, ok bool) {
	if len(p) == 1 && p[0].op == opCopy {
		return p[0].width, true
	}
	return 0, len(p) == 0
}

// encode appends the file's form of the payload in s. What a short payload lacks
// is written as zeros, which is how every other consumer reads it.
func (p plan) encode(b []byte, s *scanner) []byte {
	for i := range p {
		switch st := &p[i]; st.op {
		case opCopy:
			have := s.take(st.width)
			if b = append(b, have...); have == nil {
				b = append(b, make([]byte, st.width)...)
			}
		case opBool:
			b = le.AppendUint32(b, uint32(s.fixed(1)))
		case opText:
			b = appendUTF16(b, s.take(s.uvarint()))
		case opError:
			n := s.uvarint()
			if n == 1 {
				b = le.AppendUint16(b, emptyError)
			}
			b = appendUTF16(b, s.take(max(n, 1)-1))
		case opSlice:
			b = st.elem.encodeSlice(b, s)
		}
	}
	return b
}

func (p plan) encodeSlice(b []byte, s *scanner) []byte {
	count := s.uvarint()
	width, flat := p.flat()
	if count > math.MaxUint16 || len(p) > 0 && count*max(width, 1) > uint64(len(s.rest)) {
		s.fail()
		count = 0
	}
	b = le.AppendUint16(b, uint16(count))
	if flat {
		return append(b, s.take(count*width)...)
	}
	for range count {
		b = p.encode(b, s)
	}
	return b
}

// payloadDecoder holds the space that decoding reuses from row to row.
type payloadDecoder struct {
	out, text []byte
	spelled   uint64 // the names of all slices' elements in the last row
}

// decode reads a payload in the file's form. The result lasts until the next call.
func (d *payloadDecoder) decode(p plan, s *scanner) []byte {
	d.out, d.spelled = d.out[:0], 0
	d.run(p, s)
	return d.out
}

func (d *payloadDecoder) run(p plan, s *scanner) {
	for i := range p {
		switch st := &p[i]; st.op {
		case opCopy:
			d.out = append(d.out, s.take(st.width)...)
		case opBool:
			d.out = append(d.out, byte(min(s.fixed(4), 1)))
		case opText:
			d.text = s.text(d.text[:0])
			d.out = event.AppendString(d.out, d.text)
		case opError:
			if len(s.rest) >= 2 && le.Uint16(s.rest) == 0 {
				d.out, s.rest = append(d.out, 0), s.rest[2:]
				continue
			}
			d.text = s.text(d.text[:0])
			d.out = append(binary.AppendUvarint(d.out, uint64(len(d.text))+1), d.text...)
		case opSlice:
			count := s.fixed(2)
			d.spelled += count * st.names
			d.out = binary.AppendUvarint(d.out, count)
			if width, flat := st.elem.flat(); flat {
				d.out = append(d.out, s.take(count*width)...)
				continue
			}
			for ; count > 0 && !s.bad; count-- {
				d.run(st.elem, s)
			}
		}
	}
}
