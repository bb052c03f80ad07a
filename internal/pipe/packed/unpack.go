package packed

import (
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Unpacker turns packed events into records. It remembers the stacks and label
// sets that it has seen, within a bound. One goroutine uses it at a time.
type Unpacker struct {
	// Epoch is the Unix time, in nanoseconds, at which rt.Now was 0.
	Epoch int64
	// Memory, if set, is charged for what is remembered. The caller closes it.
	Memory *memory.Account
	// NeedsStack, if set, says which records get their stacks.
	NeedsStack func(*event.Record) bool

	schemas []*event.Schema
	stacks  memory.Cache[stackKey, *event.Stack]
	labels  memory.Cache[string, []event.Label]
}

type stackKey struct {
	pcs  string
	kind stackKind
}

// Unpack fills out, but for its Seq, from one whole event. The payload is part of rec.
func (u *Unpacker) Unpack(rec []byte, out *event.Record) {
	id := int(le.Uint16(rec[2:]))
	if id > len(u.schemas) {
		u.schemas = registered()
	}
	flags := rec[4]
	*out = event.Record{}
	out.Schema, out.Time, out.Payload = u.schemas[id-1], Time(rec)+u.Epoch, rec[HeaderSize:]
	if flags == 0 {
		return
	}

	d := event.NewDecoder(out.Payload)
	if flags&hasActivity != 0 {
		out.Activity = d.Uint(event.KindUint64)
	}
	if flags&hasStart != 0 {
		out.Start = d.Int(event.KindInt64) + u.Epoch
	}
	if flags&hasEnd != 0 {
		out.Ends = true
		out.Parent = d.Uint(event.KindUint64)
		out.Duration = time.Duration(d.Int(event.KindDuration))
		out.Failure = string(d.Bytes())
	}
	if flags&hasLabels != 0 {
		out.Labels = u.labelsOf(d.Bytes())
	}
	var pcs []byte
	if flags&(isWalked|hasStack) != 0 {
		pcs = d.Bytes()
	}
	out.Cut = flags&isCut != 0
	out.Payload = d.Rest()

	switch {
	case flags&(isWalked|hasStack) == 0, u.NeedsStack != nil && !u.NeedsStack(out):
	case flags&isWalked != 0:
		out.Stack = u.stackOf(walked, pcs)
	case out.Schema.IsSample():
		out.Stack = u.stackOf(sampled, pcs)
	default:
		out.Stack = u.stackOf(given, pcs)
	}
}

func (u *Unpacker) labelsOf(b []byte) []event.Label {
	labels, ok := u.labels.Entries[string(b)]
	if !ok {
		for d := event.NewDecoder(b); len(d.Rest()) > 0; {
			labels = append(labels, event.Label{Key: string(d.Bytes()), Value: string(d.Bytes())})
		}
		u.labels.Account = u.Memory
		u.labels.Put(string(b), labels, 2*len(b)+cap(labels)*int(unsafe.Sizeof(event.Label{})))
	}
	return labels
}

func (u *Unpacker) stackOf(kind stackKind, pcs []byte) *event.Stack {
	stack, ok := u.stacks.Entries[stackKey{string(pcs), kind}]
	if !ok {
		stack = unpackStack(kind, pcs)
		// The names are the program's own, and take no room.
		size := len(pcs) + int(unsafe.Sizeof(*stack)) +
			cap(stack.Frames)*int(unsafe.Sizeof(event.Frame{})) + cap(stack.Code)*int(unsafe.Sizeof(event.Code{}))
		u.stacks.Account = u.Memory
		u.stacks.Put(stackKey{string(pcs), kind}, stack, size)
	}
	return stack
}

// WalkedStack returns the frames of a stack that was taken inside the write path,
// as a record would have them, or nil if it is empty.
func (u *Unpacker) WalkedStack(pcs []uintptr) *event.Stack {
	if len(pcs) == 0 {
		return nil
	}
	return u.stackOf(walked, pcBytes(pcs))
}
