package eventpipe

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// An event is packed before the writer pins itself, so whatever can run the
// host's code, grow or panic happens where that is harmless.

// smallPayload is the most that a payload packed on the stack takes. Any length
// in it takes one byte.
const smallPayload = packed.WalkSpare

// scratch is room for packing any other event.
type scratch struct {
	rec []byte
	pcs [pipe.MaxFrames]uintptr
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// record packs the value at v and publishes it. The commonest events, which are
// flat and small, are packed on the stack.
func (d *declaration) record(v unsafe.Pointer, x *pipe.Extra) {
	var rec []byte
	switch {
	case x != nil || !d.plan.flat:
	case !d.info.Stack:
		var room [packed.HeaderSize + smallPayload]byte
		rec = d.plan.putSmall(room[:packed.HeaderSize], v)
	default:
		var room packed.WalkRoom
		if n, whole := rt.Callers(room.PCs()); whole {
			rec = d.plan.putSmall(room.Begin(n), v)
		}
	}
	if rec == nil {
		d.recordAny(v, x, nil)
		return
	}
	packed.Seal(rec, d.id)
	publish(d, allSlots, rec)
}

// putSmall is appendPayload for a flat value, into smallPayload bytes of rec's
// capacity. It returns nil if they are too few.
func (p *plan) putSmall(rec []byte, v unsafe.Pointer) []byte {
	room := (*[smallPayload]byte)(rec[len(rec):cap(rec)])
	n := uint(0)
	for i := range p.steps {
		if n > smallPayload-16 { // no scalar is longer
			return nil
		}
		field := unsafe.Add(v, p.steps[i].offset)
		switch op := p.steps[i].op; op {
		case op64:
			binary.LittleEndian.PutUint64(room[n:], *(*uint64)(field))
			n += 8
		case opString, opBytes:
			text := *(*string)(field) // a slice starts as a string does
			if uint(len(text)) >= smallPayload-n {
				return nil
			}
			room[n] = byte(len(text))
			n += 1 + uint(copy(room[n+1:], text))
		default:
			n = uint(len(encodeFixed(room[:n], op, field)))
		}
	}
	return rec[:len(rec)+int(n)]
}

// recordAny packs any value, after the head that name fills if d has one.
func (d *declaration) recordAny(v unsafe.Pointer, x *pipe.Extra, name *activity.Name) {
	to := allSlots
	if x != nil && x.Slots != 0 {
		to = x.Slots
	}
	var s *scratch
	if rt.Race {
		s = new(scratch) // a pool would order the host's goroutines, and hide their races
	} else {
		s = scratches.Get().(*scratch)
	}

	var walked []uintptr
	switch {
	case !d.info.Stack:
	case d.isWork():
		walked = x.Stack // that of its start
	default:
		walked = callers(&s.pcs)
	}
	if x != nil {
		x.Labels = withoutSecrets(x.Labels)
	}
	s.rec = packed.Begin(s.rec, x, walked)
	room, cut := event.MaxPayload, false
	if d.head != nil {
		before := len(s.rec)
		s.rec = d.appendHead(s.rec, name, &cut)
		room -= len(s.rec) - before
	}
	if s.rec = d.plan.appendPayload(s.rec, v, room); cut {
		packed.MarkCut(s.rec)
	}
	packed.Seal(s.rec, d.id)
	publish(d, to, s.rec)

	if !rt.Race && cap(s.rec) <= 2*packed.MaxSize {
		scratches.Put(s)
	}
}

// withoutSecrets returns a sample's labels, or a copy if the host has put a secret in one.
func withoutSecrets(labels []event.Label) []event.Label {
	clean := labels
	for i, l := range labels {
		value := secret.Mask
		if !secret.Name(l.Key) {
			value = secret.Label(l.Value)
		}
		if value != l.Value {
			clean = slices.Clone(clean)
			clean[i].Value = value
		}
	}
	return clean
}

// callers returns the caller's stack, in room. One that is too deep ends with a mark.
func callers(room *[pipe.MaxFrames]uintptr) []uintptr {
	n, whole := rt.Callers(room[:len(room)-1])
	if !whole {
		room[n] = pipe.TruncatedPC
		n++
	}
	return room[:n]
}

// appendPayload appends the value at v. If that takes more than room it cuts the longest
// fields, so that a short one after a huge one survives.
func (p *plan) appendPayload(rec []byte, v unsafe.Pointer, room int) []byte {
	if p.zero != nil {
		if v = *(*unsafe.Pointer)(v); v == nil {
			v = p.zero
		}
	}
	start := len(rec)
	var cut bool
	for limit := room - p.fixed; ; {
		rec = encode(rec[:start], p.steps, v, limit, &cut)
		over := len(rec) - start - room
		if over <= 0 {
			if cut {
				packed.MarkCut(rec)
			}
			return rec
		}
		limit = max(limit/2, min(limit-over, limit*7/8))
	}
}

// sliceHeader is the front of any slice.
type sliceHeader struct {
	data unsafe.Pointer
	len  int
}

// encode appends the fields of the value at v. A string or slice that would take
// more than limit bytes loses its tail, and *cut is set.
func encode(rec []byte, steps []step, v unsafe.Pointer, limit int, cut *bool) []byte {
	for i := range steps {
		s := &steps[i]
		field := unsafe.Add(v, s.offset)
		switch s.op {
		case op64:
			rec = binary.LittleEndian.AppendUint64(rec, *(*uint64)(field))
		case opString:
			rec = packed.AppendText(rec, *(*string)(field), limit, 0, cut)
		case opBytes:
			b := *(*[]byte)(field)
			if len(b) > limit {
				b, *cut = b[:limit], true
			}
			rec = event.AppendString(rec, b)
		case opError:
			if err := *(*error)(field); err != nil {
				rec = packed.AppendText(rec, errorText(err), limit, 1, cut)
			} else {
				rec = append(rec, 0)
			}
		case opSlice:
			rec = encodeSlice(rec, s, *(*sliceHeader)(field), limit, cut)
		default:
			rec = encodeFixed(rec, s.op, field)
		}
	}
	return rec
}

// encodeFixed appends a time, or a number of under 64 bits.
func encodeFixed(rec []byte, op op, field unsafe.Pointer) []byte {
	switch op {
	case op8:
		return append(rec, *(*byte)(field))
	case op16:
		return binary.LittleEndian.AppendUint16(rec, *(*uint16)(field))
	case op32:
		return binary.LittleEndian.AppendUint32(rec, *(*uint32)(field))
	default:
		return event.AppendTime(rec, *(*time.Time)(field))
	}
}

func encodeSlice(rec []byte, s *step, slice sliceHeader, limit int, cut *bool) []byte {
	count := len(rec) // where the count goes, once it is known
	wide := slice.len > 0x7f
	if rec = append(rec, 0); wide {
		rec = append(rec, 0)
	}
	start, n := len(rec), 0
	for ; n < slice.len && len(rec)-start < limit; n++ {
		rec = encode(rec, s.each, unsafe.Add(slice.data, uintptr(n)*s.stride), limit, cut)
	}
	if n < slice.len {
		*cut = true
	}
	if wide {
		packed.PutWideLength(rec[count:], n)
	} else {
		rec[count] = byte(n)
	}
	return rec
}

// errorText calls the host's Error method, which panics on many a nil pointer.
func errorText(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("(the Error method of %T panicked)", err)
		}
	}()
	return secret.Text(err.Error())
}
