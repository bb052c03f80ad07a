package gotrace

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// tables index the generation that is being parsed. Strings and stacks stay in its
// data until an event asks for them.
type tables struct {
	data    []byte
	clocks  Clocks
	strings []uint32     // by id, where in data its length is
	stacks  []stackEntry // by id
	batches []batch      // of events, by thread and then in the order written
	samples []cpuSample  // in time order
}

type stackEntry struct {
	offset uint32 // of its number of frames, in data; 0 once id is set
	id     StackID
}

type cpuSample struct{ time, goroutine, stack uint64 }

// maxFrames is the most that the runtime can be told to keep.
const maxFrames = 1024

var errTables = errors.New("a string or a stack is missing from its table")

// grow returns s with at least n elements, having charged for any new room.
func grow[T any](p *Parser, s []T, n int) []T {
	if n > cap(s) {
		room := max(n, 2*cap(s), 64)
		if !p.charge((room - cap(s)) * int(unsafe.Sizeof(*new(T)))) {
			return s
		}
		s = append(make([]T, 0, room), s...)
	}
	return s[:max(n, len(s))]
}

// push appends to s, unless there is no room.
func push[T any](p *Parser, s []T, v T) []T {
	n := len(s)
	if s = grow(p, s, n+1); len(s) > n {
		s[n] = v
	}
	return s
}

// emptied returns s with no elements and all its room zeroed, so that it keeps nothing alive.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func (t *tables) reset() {
	*t = tables{strings: emptied(t.strings), stacks: emptied(t.stacks), batches: emptied(t.batches), samples: t.samples[:0]}
}

// index finds the batches and table entries of a generation.
func (p *Parser) index(data []byte) {
	p.data = data
	rest := data[HeaderSize:]
	for p.err == nil && (len(rest) != 1 || rest[0] != evEndOfGeneration) {
		var b batch
		if b, rest, p.err = cutBatch(rest); p.err != nil || b.experimental || len(b.body) == 0 {
			continue
		}
		end := len(data) - len(rest)
		switch b.body[0] {
		case evStrings:
			p.indexStrings(b.body[1:], end)
		case evStacks:
			p.indexStacks(b.body[1:], end)
		case evSamples:
			p.readSamples(b.body[1:])
		case evSync:
			p.clocks, _ = b.clocks()
		default:
			p.batches = push(p, p.batches, b)
		}
	}
	if p.clocks.ticksPerSecond == 0 {
		p.fail(errFraming)
	}
	slices.SortStableFunc(p.batches, func(a, b batch) int { return cmp.Compare(a.thread, b.thread) })
	slices.SortFunc(p.samples, func(a, b cpuSample) int { return cmp.Compare(a.time, b.time) })
}

// cutEntry reads the id and the length of a table's entry. body ends at offset end in
// the data, and offset is where the length lies. Ids count from 1, so none can exceed
// the size of the data.
func (p *Parser) cutEntry(body []byte, kind byte, end int) (id int, offset uint32, length uint64, rest []byte) {
	var v [2]uint64
	rest, ok := uvarints(body[1:], v[:1])
	offset = uint32(end - len(rest))
	if ok {
		rest, ok = uvarints(rest, v[1:])
	}
	if !ok || body[0] != kind || v[0] == 0 || v[0] > uint64(len(p.data)) || v[1] > uint64(len(rest)) {
		p.fail(badEvent(body[0]))
		return 0, 0, 0, nil
	}
	return int(v[0]), offset, v[1], rest
}

func (p *Parser) indexStrings(body []byte, end int) {
	for len(body) > 0 {
		id, offset, length, rest := p.cutEntry(body, evString, end)
		if p.strings = grow(p, p.strings, id+1); p.err != nil {
			return
		}
		p.strings[id], body = offset, rest[length:]
	}
}

func (p *Parser) indexStacks(body []byte, end int) {
	for len(body) > 0 {
		id, offset, count, rest := p.cutEntry(body, evStack, end)
		ok := count <= maxFrames
		var frame [4]uint64
		for ; ok && count > 0; count-- {
			rest, ok = uvarints(rest, frame[:])
		}
		if !ok {
			p.fail(badEvent(evStack))
		}
		if p.stacks = grow(p, p.stacks, id+1); p.err != nil {
			return
		}
		p.stacks[id], body = stackEntry{offset: offset}, rest
	}
}

func (p *Parser) readSamples(body []byte) {
	for len(body) > 0 && p.err == nil {
		var v [5]uint64 // time, thread, processor, goroutine, stack
		rest, ok := uvarints(body[1:], v[:])
		if !ok || body[0] != evSample {
			p.fail(badEvent(body[0]))
		}
		p.samples, body = push(p, p.samples, cpuSample{v[0], v[3], v[4]}), rest
	}
}

// text returns a string of the generation, as a part of its data.
func (p *Parser) text(id uint64) []byte {
	if id == 0 {
		return nil
	}
	if id >= uint64(len(p.strings)) || p.strings[id] == 0 {
		p.fail(errTables)
		return nil
	}
	entry := p.data[p.strings[id]:]
	length, n := binary.Uvarint(entry)
	return entry[n:][:length]
}

// name is text for the strings that come again and again, of which it keeps one copy.
func (p *Parser) name(id uint64) string {
	const perName = 64
	text := p.text(id)
	name, ok := p.names[string(text)]
	if !ok && p.charge(len(text)+perName) {
		name = string(text)
		p.names[name] = name
	}
	return name
}

// stack turns a generation's id for a stack into the parser's.
func (p *Parser) stack(id uint64) StackID {
	if id == 0 {
		return 0
	}
	if id >= uint64(len(p.stacks)) {
		p.fail(errTables)
		return 0
	}
	entry := &p.stacks[id]
	if entry.offset != 0 {
		*entry = stackEntry{id: p.intern(p.data[entry.offset:])}
	}
	return entry.id
}

// ReadAhead adds to Stacks all those of the generation that is being parsed. Otherwise each comes with
// its first step, which for a goroutine that only waits is at the generation's end.
func (p *Parser) ReadAhead() {
	for id := range p.stacks {
		p.stack(uint64(id))
	}
}

// intern reads a stack that indexStacks has checked. It drops the frames that only
// some stacks of a wait have, so that one place has one id.
func (p *Parser) intern(entry []byte) StackID {
	count, n := binary.Uvarint(entry)
	entry = entry[n:]
	p.key, p.scratch = p.key[:0], p.scratch[:0]
	for range count {
		var f [4]uint64 // address, function, file, line
		entry, _ = uvarints(entry, f[:])
		if len(p.scratch) == 0 && frames.Is(p.name(f[1]), frames.Parking) || string(p.text(f[1])) == "runtime.goexit" {
			continue
		}
		if count == 1 && f[1] == 0 { // before Go 1.25, a stack that came out empty has one frame with no name
			continue
		}
		p.key, p.scratch = binary.LittleEndian.AppendUint64(p.key, f[0]), append(p.scratch, f)
	}
	if id, ok := p.byPCs[string(p.key)]; ok {
		return id
	}
	const perStack, perFrame = 64, int(unsafe.Sizeof(event.Frame{})) + 16
	if !p.charge(perStack + perFrame*len(p.scratch)) {
		return 0
	}
	stack := Stack{Frames: make([]event.Frame, len(p.scratch)), PCs: make([]uintptr, len(p.scratch))}
	for i, f := range p.scratch {
		stack.Frames[i], stack.PCs[i] = event.Frame{Func: p.name(f[1]), File: p.name(f[2]), Line: int(f[3])}, uintptr(f[0]+1)
	}
	stack.Wait = frames.WaitOf(stack.Frames)
	if p.Stacks = push(p, p.Stacks, stack); p.err != nil {
		return 0
	}
	id := StackID(len(p.Stacks) - 1)
	p.byPCs[string(p.key)] = id
	return id
}
