package eventpipe

import (
	"encoding/binary"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/packed"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// An event is packed before the writer pins itself, so whatever can run the
// host's code, grow or panic happens where that is harmless.

// smallRecord is the size up to which a plain event is packed on the stack.
const smallRecord = 128

// scratch is room for packing any other event.
type scratch struct {
	rec []byte
	pcs [pipe.MaxFrames]uintptr
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// record packs the value at v and publishes it.
func (d *declaration) record(v unsafe.Pointer, x *pipe.Extra) {
	p := &d.plan
	if x != nil || !p.flat || d.info.Stack {
		d.recordAny(v, x)
		return
	}
	size := packed.HeaderSize + p.fixed
	for _, offset := range p.strings {
		size += len(*(*string)(unsafe.Add(v, offset)))
	}
	if size > smallRecord {
		d.recordAny(v, nil)
		return
	}
	var room [smallRecord]byte
	var cut bool
	rec := encode(room[:packed.HeaderSize], p.steps, v, smallRecord, &cut)
	packed.Seal(rec, d.id)
	publish(d, allSlots, rec)
}

func (d *declaration) recordAny(v unsafe.Pointer, x *pipe.Extra) {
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
	if d.info.Stack {
		n, whole := rt.Callers(s.pcs[:len(s.pcs)-1])
		if walked = s.pcs[:n]; !whole {
			walked = append(walked, pipe.TruncatedPC)
		}
	}
	s.rec = d.plan.appendPayload(packed.Begin(s.rec, x, walked), v)
	packed.Seal(s.rec, d.id)
	publish(d, to, s.rec)

	if !rt.Race && cap(s.rec) <= 2*packed.MaxSize {
		scratches.Put(s)
	}
}

// appendPayload appends the value at v. If that is too large it cuts the longest
// fields, so that a short one after a huge one survives.
func (p *plan) appendPayload(rec []byte, v unsafe.Pointer) []byte {
	if p.zero != nil {
		if v = *(*unsafe.Pointer)(v); v == nil {
			v = p.zero
		}
	}
	start := len(rec)
	for limit := event.MaxPayload - p.fixed; ; {
		var cut bool
		rec = encode(rec[:start], p.steps, v, limit, &cut)
		over := len(rec) - start - event.MaxPayload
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
		// The commonest fields come first, ahead of the switch's indirect jump.
		if s.op == op64 {
			rec = binary.LittleEndian.AppendUint64(rec, *(*uint64)(field))
		} else if s.op != opString {
			rec = encodeOther(rec, s, field, limit, cut)
		} else if text := *(*string)(field); len(text) <= min(limit, 0x7f) {
			rec = append(append(rec, byte(len(text))), text...)
		} else {
			rec = packed.AppendText(rec, text, limit, 0, cut)
		}
	}
	return rec
}

func encodeOther(rec []byte, s *step, field unsafe.Pointer, limit int, cut *bool) []byte {
	switch s.op {
	case op8:
		return append(rec, *(*byte)(field))
	case op16:
		return binary.LittleEndian.AppendUint16(rec, *(*uint16)(field))
	case op32:
		return binary.LittleEndian.AppendUint32(rec, *(*uint32)(field))
	case opTime:
		return event.AppendTime(rec, *(*time.Time)(field))
	case opBytes:
		b := *(*[]byte)(field)
		if len(b) > limit {
			b, *cut = b[:limit], true
		}
		return event.AppendString(rec, b)
	case opError:
		err := *(*error)(field)
		if err == nil {
			return append(rec, 0)
		}
		return packed.AppendText(rec, errorText(err), limit, 1, cut)
	default:
		return encodeSlice(rec, s, *(*sliceHeader)(field), limit, cut)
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
	return err.Error()
}
