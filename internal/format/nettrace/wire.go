package nettrace

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	magic        = "Nettrace"
	majorVersion = 6

	// layoutVersion numbers the way that diagpipe uses NetTrace.
	layoutVersion = 1
	layoutKey     = "diagpipe.layout"
)

// Block kinds.
const (
	blockEnd           = 0
	blockTrace         = 1
	blockEvents        = 2
	blockMetadata      = 3
	blockSequencePoint = 4
	blockStacks        = 5
	blockThreads       = 6
	blockLabels        = 8
)

const (
	maxBlockSize     = 1<<24 - 1
	eventHeaderSize  = 20
	compressedRows   = 1 // in an event block's flags
	forgetMetadata   = 2 // in a sequence point's flags
	addressSize      = 8
	checksumSize     = 4
	labelString      = 5
	labelLast        = 0x80
	threadName       = 1
	threadProcessID  = 2
	threadOSThreadID = 3
)

// What a compressed row header holds. The rest is as in the row before.
const (
	rowMetadata = 1 << 0
	rowSequence = 1 << 1
	rowThread   = 1 << 2
	rowStack    = 1 << 3
	rowLabels   = 1 << 4
	rowSorted   = 1 << 6
	rowSize     = 1 << 7
)

// rowHeader is what a row says about itself.
type rowHeader struct {
	metadata, thread, stack, labels uint64
	time                            int64
}

// The tables' memory is counted as a reader would spend it. A writer empties
// them once they pass tableBudget, and a reader refuses a file that goes far beyond.
const (
	tableBudget = 16 << 20
	tableLimit  = 3 * tableBudget

	entryCost = 96 // a table entry, apart from its text
	frameCost = 56 // one frame of one stack
	codeCost  = 40 // the same, for where its code is
	labelCost = 32
	// metadataCost is the most that one byte of a metadata row grows to.
	metadataCost = 24
)

// maxSpelled bounds the text that one row's slices, or one stack, stand for. Names
// are stored once and spelled out at each use, so a few kilobytes of a file could
// otherwise ask an export for gigabytes.
const maxSpelled = 8 << 20

var le = binary.LittleEndian

func checksum(sum uint32, b []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), b)
}

// appendBlock appends a block whose content is head, then body.
func appendBlock(b []byte, kind byte, head, body []byte) []byte {
	b = le.AppendUint32(b, uint32(kind)<<24|uint32(len(head)+len(body)))
	return append(append(b, head...), body...)
}

// appendSized appends what fill does, behind its length in 16 bits. A caller
// that checks the outermost length has checked all those within it.
func appendSized(b []byte, fill func([]byte) []byte) []byte {
	at := len(b)
	b = fill(append(b, 0, 0))
	le.PutUint16(b[at:], uint16(len(b)-at-2))
	return b
}

// appendPair appends a key and a value. NetTrace lays out the strings of its
// own structures as a payload does.
func appendPair(b []byte, key, value string) []byte {
	return event.AppendString(event.AppendString(b, key), value)
}

// scanner reads the values of a block in order. Past the end it gives zeros and
// sets bad, so a parser need check only once.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) fail() { s.rest, s.bad = nil, true }

func (s *scanner) more() bool { return len(s.rest) > 0 }

func (s *scanner) take(n uint64) []byte {
	if n > uint64(len(s.rest)) {
		s.fail()
		return nil
	}
	b := s.rest[:n]
	s.rest = s.rest[n:]
	return b
}

// fixed reads an unsigned integer of width bytes.
func (s *scanner) fixed(width uint64) (v uint64) {
	for i, c := range s.take(width) {
		v |= uint64(c) << (8 * i)
	}
	return v
}

func (s *scanner) uvarint() uint64 {
	v, n := binary.Uvarint(s.rest)
	if n <= 0 {
		s.fail()
		return 0
	}
	s.rest = s.rest[n:]
	return v
}

func (s *scanner) string() string { return string(s.take(s.uvarint())) }

// sized reads what appendSized wrote.
func (s *scanner) sized() scanner {
	b := s.take(s.fixed(2))
	return scanner{rest: b, bad: s.bad}
}
