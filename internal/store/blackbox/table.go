package blackbox

import (
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory/offheap"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	tableSlots = 4093 // a prime, so that ids at any stride use them all
	// A request tries this many slots, probeStep apart, for one that is not in flight.
	maxProbes = 8
	probeStep = 521

	tableSize  = int(unsafe.Sizeof(tableLayout{}))
	tableMagic = 0x31_74_62_67_61_69_64 // "diagbt1"; another layout needs another
)

// table lists the requests in flight and the latest that ended. It implements [activity.Journal].
//
// Each request writes its own slot, with no lock: a slot's tag says whose it is and whether
// it is being written. A reader copies a slot and then checks that the tag has not changed,
// so the tag also counts the renames, after which it would be the same again.
// The memory is freed only once the table is unreachable, since a request may still be
// writing after the journal is removed.
type table struct{ layout *tableLayout }

// tableLayout is the memory of a table. Only the machine that wrote it reads it.
type tableLayout struct {
	magic uint64
	epoch int64 // from rt.Now to Unix nanoseconds
	// overflow is when a request last found no slot, by rt.Now, or 0.
	overflow atomic.Int64
	_        [232]byte
	slots    [tableSlots]slot
	lines    [linesSize]byte // see lastLines; a stored table may end before them
	crash    rt.CrashSeal    // likewise
}

type slot struct {
	tag atomic.Uint64 // from the top: a count of renames, a request's id and its state; 0 if the slot is free
	slotData
}

type slotData struct {
	goroutine      uint64
	start, end     int64 // by rt.Now
	nested, stream uint8
	lengths        [len(textLimits)]uint8
	text           [217]byte
}

// textLimits bounds a request's method, system, traceparent, route and path.
var textLimits = [...]int{12, 16, 55, 100, 217}

// The states of a slot.
const (
	writing = 1 + iota
	inFlight
	ended

	stateBits = 2
	stateMask = 1<<stateBits - 1
	idBits    = 48
	oneRename = 1 << (idBits + stateBits)
)

func tagOf(id, state uint64) uint64 { return id<<stateBits | state }

func idOf(tag uint64) uint64 { return tag % oneRename >> stateBits }

// newTable makes the table of the run in dir. Without shared memory it dies with the
// process, and only what the ring copied from it is left.
func newTable(dir string, epoch int64) *table {
	memory, free := mapShared(dir, tableSize)
	if memory == nil {
		block := offheap.Alloc(tableSize)
		memory, free = block.Bytes, block.Free
	}
	t := &table{(*tableLayout)(unsafe.Pointer(unsafe.SliceData(memory)))}
	t.layout.magic, t.layout.epoch = tableMagic, epoch
	runtime.AddCleanup(t, func(free func()) { free() }, free)
	rt.GoroutineID() // so that no request waits for its probe
	return t
}

// parseTable reads the file of a dead process's table, or returns nil.
func parseTable(data []byte) *table {
	var l *tableLayout
	if size := uintptr(len(data)); size != unsafe.Sizeof(*l) && size != unsafe.Offsetof(l.crash) && size != unsafe.Offsetof(l.lines) {
		return nil
	}
	t := &table{new(tableLayout)}
	if copy(unsafe.Slice((*byte)(unsafe.Pointer(t.layout)), tableSize), data); t.layout.magic != tableMagic {
		return nil
	}
	return t
}

func (t *table) probe(id, try uint64) *slot { return &t.layout.slots[(id+try*probeStep)%tableSlots] }

// Begin implements [activity.Journal].
func (t *table) Begin(id uint64, start int64, n *activity.Name) {
	defer runtime.KeepAlive(t)
	for try := range uint64(maxProbes) {
		s := t.probe(id, try)
		if old := s.tag.Load(); (old == 0 || old&stateMask == ended) && s.tag.CompareAndSwap(old, tagOf(id, writing)) {
			s.goroutine, s.start, s.end = rt.GoroutineID(), start, 0
			s.setName(n)
			s.tag.Store(tagOf(id, inFlight))
			return
		}
	}
	t.layout.overflow.Store(start)
}

// claim marks the slot of a request in flight as being written, or returns nil if it has none.
func (t *table) claim(id uint64) *slot {
	for try := range uint64(maxProbes) {
		s := t.probe(id, try)
		for tag := s.tag.Load(); idOf(tag) == id && tag&stateMask != ended; tag = s.tag.Load() {
			if tag&stateMask == inFlight && s.tag.CompareAndSwap(tag, tag&^stateMask|writing) {
				return s
			}
			runtime.Gosched() // another goroutine is renaming the request
		}
	}
	return nil
}

// Rename implements [activity.Journal].
func (t *table) Rename(id uint64, n *activity.Name) {
	if s := t.claim(id); s != nil {
		s.setName(n)
		s.tag.Store((s.tag.Load()+oneRename)&^stateMask | inFlight)
	}
	runtime.KeepAlive(t)
}

// End implements [activity.Journal].
func (t *table) End(id uint64, at int64) {
	if s := t.claim(id); s != nil {
		s.end = at
		s.tag.Store(tagOf(id, ended))
	}
	runtime.KeepAlive(t)
}

// Forget implements [activity.Journal].
func (t *table) Forget(id uint64) {
	if s := t.claim(id); s != nil {
		s.tag.Store(0)
	}
	runtime.KeepAlive(t)
}

func (s *slotData) setName(n *activity.Name) {
	s.nested, s.stream = byteOf(n.Nested), byteOf(n.Stream)
	room := s.text[:]
	for i, text := range [...]string{n.Method, n.System, n.Traceparent, n.Route, n.Path} {
		length := copy(room[:min(len(room), textLimits[i])], text)
		s.lengths[i], room = uint8(length), room[length:]
	}
}

func byteOf(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// requests returns those in flight, and with all those that have ended too.
func (t *table) requests(all bool) (list []death.Served) {
	for i := range t.layout.slots {
		s := &t.layout.slots[i]
		tag := s.tag.Load()
		if state := tag & stateMask; state != inFlight && (state != ended || !all) {
			continue
		}
		// A plain load of the tag would let the processor finish the copy after it.
		if data := s.slotData; s.tag.CompareAndSwap(tag, tag) {
			list = append(list, data.served(idOf(tag), t.layout.epoch))
		}
	}
	runtime.KeepAlive(t)
	return list
}

func (s *slotData) served(id uint64, epoch int64) death.Served {
	r := death.Served{ID: id, Goroutine: s.goroutine, Start: s.start + epoch, Nested: s.nested != 0}
	if s.end != 0 {
		r.End = s.end + epoch
	}
	w, text := &r.Work, s.text[:]
	for i, part := range [...]*string{&w.Method, &w.System, &w.Traceparent, &w.Route, &w.Path} {
		length := min(int(s.lengths[i]), len(text))
		*part, text = strings.ToValidUTF8(string(text[:length]), ""), text[length:]
	}
	w.Traceparent, w.Stream = event.ValidTraceparent(w.Traceparent), s.stream != 0
	return r
}
