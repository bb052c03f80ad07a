//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory/offheap"
)

// state is what the walk knows of one object.
type state uint64

const (
	unseen  state = iota
	seen          // counted, and scanned or on its way to be
	waiting       // counted, but the work stack was full
	watched       // seen, and its other owners are noted
)

const (
	stateBits     = 2
	statesPerWord = 64 / stateBits
	blockWords    = 8 << 10
	blockBytes    = blockWords * 8
)

// marks holds a state for each object, outside the heap that is being walked.
//
// A span gets a record when its first object is reached: a header, then two bits an object.
// A table for each arena leads from the span's first page to that record.
type marks struct {
	budget *budget
	blocks []offheap.Block
	used   int // words of the last block
	arenas map[uintptr]*[pagesPerArena]uint32
	// paid is what has been charged. It serves each walk in turn.
	paid int

	lastArena uintptr
	lastTable *[pagesPerArena]uint32
}

// spanMarks is one span's record.
type spanMarks struct {
	objects uint32
	// waitingPath is 1 more than the path of the objects that are waiting, or 0 if none is.
	waitingPath uint32
}

// prepay charges ahead, so that tables which can be done without do not take the room.
func (m *marks) prepay(bytes int) bool {
	if bytes > m.paid && !m.budget.take(bytes-m.paid) {
		return false
	}
	m.paid = max(m.paid, bytes)
	return true
}

// allocate returns the number of the first of so many zeroed words, or 0 if there is no room.
func (m *marks) allocate(words int) uint32 {
	if len(m.blocks) == 0 || m.used+words > blockWords {
		if !m.prepay((len(m.blocks) + 1) * blockBytes) {
			return 0
		}
		m.blocks, m.used = append(m.blocks, offheap.Alloc(blockBytes)), 1
	}
	m.used += words
	return uint32((len(m.blocks)-1)*blockWords + m.used - words)
}

func (m *marks) word(number uint32) unsafe.Pointer {
	return unsafe.Pointer(&m.blocks[number/blockWords].Bytes[number%blockWords*8])
}

func (m *marks) free() {
	for _, b := range m.blocks {
		b.Free()
	}
	*m = marks{budget: m.budget, paid: m.paid}
}

// mark is the place of one object's state.
type mark struct {
	span  *spanMarks
	word  *uint64
	shift uint32
}

func (k mark) get() state  { return state(*k.word >> k.shift & 3) }
func (k mark) set(s state) { *k.word = *k.word&^(3<<k.shift) | uint64(s)<<k.shift }

// of returns o's mark. It has no word if o's span has been cut into more objects since its
// record was made, and no span either if there is no room.
func (m *marks) of(o object) mark {
	if arena := o.spanStart / arenaSize; m.lastTable == nil || arena != m.lastArena {
		table := m.arenas[arena]
		if table == nil {
			number := m.allocate(pagesPerArena / 2)
			if number == 0 {
				return mark{}
			}
			table = (*[pagesPerArena]uint32)(m.word(number))
			if m.arenas == nil {
				m.arenas = map[uintptr]*[pagesPerArena]uint32{}
			}
			m.arenas[arena] = table
		}
		m.lastArena, m.lastTable = arena, table
	}
	record := &m.lastTable[pageIndex(o.spanStart)]
	if *record == 0 {
		// A span has one page of the smallest objects, and fewer than 32 of any over 1 KiB.
		objects := max(pageSize/o.size, statesPerWord)
		words := (objects + statesPerWord - 1) / statesPerWord
		if *record = m.allocate(1 + int(words)); *record == 0 {
			return mark{}
		}
		(*spanMarks)(m.word(*record)).objects = uint32(words * statesPerWord)
	}
	return m.in(*record, o.index)
}

func (m *marks) in(record, index uint32) mark {
	span := (*spanMarks)(m.word(record))
	if index >= span.objects {
		return mark{span: span}
	}
	return mark{span, (*uint64)(m.word(record + 1 + index/statesPerWord)), index % statesPerWord * stateBits}
}

// takeWaiting yields each waiting object, as its span, its index and its path, and makes it seen.
func (m *marks) takeWaiting(yield func(spanStart uintptr, index, path uint32) bool) {
	indexes := make([]uint32, 0, pageSize/wordSize)
	for arena, table := range m.arenas {
		for page, record := range table {
			if record == 0 {
				continue
			}
			// All are taken before any is scanned, since that may leave others waiting here with another path.
			span := (*spanMarks)(m.word(record))
			path := span.waitingPath
			span.waitingPath, indexes = 0, indexes[:0]
			for index := uint32(0); path != 0 && index < span.objects; index++ {
				if k := m.in(record, index); k.get() == waiting {
					k.set(seen)
					indexes = append(indexes, index)
				}
			}
			for _, index := range indexes {
				if !yield(arena*arenaSize+uintptr(page)*pageSize, index, path-1) {
					return
				}
			}
		}
	}
}
