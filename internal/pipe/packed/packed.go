// Package packed is the layout of an event in memory. A writer packs it once, and
// it moves unchanged from a buffer to a log. It holds code addresses and schema
// numbers, which mean nothing outside this process, so it is never stored.
//
//	size   uint16  of the whole record
//	schema uint16  0 for a loss record, whose body is a uint64 count
//	flags  uint8
//	time   int64   by rt.Now
//	the optional parts that flags names, in the order of its bits
//	the payload
package packed

import (
	"encoding/binary"
	"unicode/utf8"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Sizes in bytes.
const (
	HeaderSize = 13
	LossSize   = HeaderSize + 8
	// MaxSize is more than any record takes.
	MaxSize = 24 << 10

	maxFailure = 2 << 10
	maxLabel   = 512
	maxLabels  = 3 << 10
	pcSize     = int(unsafe.Sizeof(uintptr(0)))
)

const (
	hasActivity = 1 << iota // uint64
	hasStart                // int64
	hasEnd                  // parent uint64, duration int64, failure string
	hasLabels               // a string that holds key and value strings
	hasStack                // a string that holds native uintptrs
	isWalked                // the stack starts inside the write path
	isCut
)

var le = binary.LittleEndian

// Size returns the length of the record that starts at rec.
func Size(rec []byte) int { return int(le.Uint16(rec)) }

// Time returns when the record was written.
func Time(rec []byte) int64 { return int64(le.Uint64(rec[5:])) }

// SetTime stamps a record.
func SetTime(rec []byte, now int64) { le.PutUint64(rec[5:], uint64(now)) }

// Loss returns the count in a loss record, and 0 for an event.
func Loss(rec []byte) uint64 {
	if le.Uint16(rec[2:]) != 0 {
		return 0
	}
	return le.Uint64(rec[HeaderSize:])
}

// NewLoss returns the record for count dropped events.
func NewLoss(count uint64, now int64) (rec [LossSize]byte) {
	Seal(rec[:], 0)
	SetTime(rec[:], now)
	le.PutUint64(rec[HeaderSize:], count)
	return rec
}

// Seal finishes the header of a whole record, but for its time.
func Seal(rec []byte, schema SchemaID) {
	le.PutUint32(rec, uint32(len(rec))|uint32(schema)<<16)
}

// MarkCut says that part of the record was too long and lost its tail.
func MarkCut(rec []byte) { rec[4] |= isCut }

// Begin starts a record in buf with all that comes before the payload. If walked
// is not empty it is the stack, taken inside the write path, and x's is ignored.
func Begin(buf []byte, x *pipe.Extra, walked []uintptr) []byte {
	rec := append(buf[:0], make([]byte, HeaderSize)...)
	var flags byte
	stack := walked
	if x != nil {
		rec, flags = appendExtra(rec, x)
		if len(walked) == 0 {
			stack = x.Stack
		}
	}
	if len(stack) > 0 {
		flags |= hasStack
		if len(walked) > 0 {
			flags |= isWalked
		}
		rec = appendStack(rec, stack)
	}
	rec[4] = flags
	return rec
}

func appendExtra(rec []byte, x *pipe.Extra) (_ []byte, flags byte) {
	cut := false
	if x.Activity != 0 {
		flags |= hasActivity
		rec = le.AppendUint64(rec, x.Activity)
	}
	if x.Start != 0 {
		flags |= hasStart
		rec = le.AppendUint64(rec, uint64(x.Start))
	}
	if x.Ends {
		flags |= hasEnd
		rec = le.AppendUint64(le.AppendUint64(rec, x.Parent), uint64(x.Duration))
		rec = AppendText(rec, x.Failure, maxFailure, 0, &cut)
	}
	if len(x.Labels) > 0 {
		flags |= hasLabels
		rec = append(rec, 0, 0)
		start := len(rec)
		for _, l := range x.Labels {
			if len(rec)-start > maxLabels {
				cut = true
				break
			}
			rec = AppendText(rec, l.Key, maxLabel, 0, &cut)
			rec = AppendText(rec, l.Value, maxLabel, 0, &cut)
		}
		PutWideLength(rec[start-2:], len(rec)-start)
	}
	if cut {
		flags |= isCut
	}
	return rec, flags
}

func appendStack(rec []byte, stack []uintptr) []byte {
	if len(stack) <= pipe.MaxFrames {
		return event.AppendString(rec, pcBytes(stack))
	}
	rec = binary.AppendUvarint(rec, uint64((pipe.MaxFrames+1)*pcSize))
	rec = append(rec, pcBytes(stack[:pipe.MaxFrames])...)
	return append(rec, pcBytes([]uintptr{pipe.TruncatedPC})...)
}

func pcBytes(pcs []uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pcs))), len(pcs)*pcSize)
}

// PutWideLength writes n, which is under 16,384, as a uvarint of exactly two
// bytes, for a length that is known only after what it counts.
func PutWideLength(b []byte, n int) { b[0], b[1] = byte(n)|0x80, byte(n>>7) }

// AppendText appends s after its length plus bias. If s is longer than limit, it
// ends early, between characters and with an ellipsis, and *cut is set.
func AppendText(rec []byte, s string, limit, bias int, cut *bool) []byte {
	const ellipsis = "…"
	if len(s) <= limit {
		return append(binary.AppendUvarint(rec, uint64(len(s)+bias)), s...)
	}
	*cut = true
	n := max(limit-len(ellipsis), 0)
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	rec = binary.AppendUvarint(rec, uint64(n+len(ellipsis)+bias))
	return append(append(rec, s[:n]...), ellipsis...)
}
