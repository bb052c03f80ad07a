package gotrace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// The wire format, as the Go distribution's internal/trace/tracev2 defines it.
//
// A trace is a header and then batches. A batch holds one thread's events, or a part of
// a generation's tables. An event is a byte for its type and then unsigned varints, of
// which the first is the time since the event before.

// HeaderSize is the length of the text that starts a trace and names its version.
const HeaderSize = 16

const currentHeader = "go 1.26 trace\x00\x00\x00"

// The types of event that we read.
const (
	evBatch             = 1
	evStacks            = 2
	evStack             = 3
	evStrings           = 4
	evString            = 5
	evSamples           = 6
	evSample            = 7
	evFrequency         = 8
	evCreate            = 14 // goroutine, its stack, the creator's stack
	evCreateInC         = 15 // goroutine
	evStart             = 16 // goroutine, sequence
	evDestroy           = 17
	evDestroyInC        = 18
	evStop              = 19 // reason, stack
	evBlock             = 20 // reason, stack
	evUnblock           = 21 // goroutine, sequence, the waker's stack
	evSyscallBegin      = 22 // the processor's sequence, stack
	evSyscallEnd        = 23
	evSyscallEndBlocked = 24
	evStatus            = 25 // goroutine, thread, status
	evStopWorld         = 26 // reason, stack
	evStartWorld        = 27
	evAssistActive      = 34 // goroutine
	evAssistBegin       = 35 // stack
	evAssistEnd         = 36
	evTaskBegin         = 40 // task, its parent, name, stack
	evTaskEnd           = 41 // task, stack
	evLog               = 44 // task, category, message, stack
	evSwitch            = 45 // goroutine, sequence
	evSwitchDestroy     = 46 // goroutine, sequence
	evCreateBlocked     = 47 // as evCreate
	evStatusStack       = 48 // as evStatus, and a stack
	evExperimentalBatch = 49
	evSync              = 50
	evClockSnapshot     = 51
	evEndOfGeneration   = 52
)

// varintsOf says how many varints follow each type of a thread's event. It is 0 for an unknown type.
var varintsOf = [256]uint8{
	9: 3, 3, 1, 4, 3, // processors
	14: 4, 2, 3, 1, 1, 3, 3, 4, 3, 1, 1, 4, // goroutines
	26: 3, 1, 2, 3, 2, 2, 2, 3, 2, 2, 1, 2, 2, // the collector
	39: 2, 5, 3, 4, 4, 5, // annotations
	45: 3, 3, 4, 5, // coroutines, and a status with a stack
	128: 4, 4, 2, 3, 3, 2, 3, 3, 2, // GODEBUG=traceallocfree=1
}

// givesNoStep has the common events that need no place in the order: those of processors, sweeping and the heap's size.
var givesNoStep = [256]bool{9: true, true, true, true, true, 31: true, true, true, 37: true, true}

// noThread is the thread of the batches that the runtime writes as a generation ends.
const noThread = 1<<64 - 1

var errFraming = errors.New("the execution trace is not laid out as in Go 1.26")

// CheckVersion reports whether this build can parse a trace that starts as data does.
// The header names the release that last changed the format, not the one that wrote it.
func CheckVersion(data []byte) error {
	header := string(data[:min(len(data), HeaderSize)])
	if header == currentHeader {
		return nil
	}
	return fault.Unavailable.Errorf("the execution trace is of a version that this diagpipe cannot read (%q): "+
		"upgrade diagpipe, or open format=gotrace in go tool trace", strings.TrimRight(header, "\x00"))
}

// batch is a batch's head and its body.
type batch struct {
	generation, thread, time uint64
	body                     []byte
	experimental             bool
}

// cutBatch reads the batch at the start of data. One that is cut short may still have its generation.
func cutBatch(data []byte) (b batch, rest []byte, err error) {
	var head [4]uint64
	ok := false
	if len(data) > 2 && data[0] == evBatch {
		rest, ok = uvarints(data[1:], head[:])
	} else if b.experimental = len(data) > 2 && data[0] == evExperimentalBatch; b.experimental {
		rest, ok = uvarints(data[2:], head[:])
	}
	if b.generation = head[0]; !ok || head[3] > uint64(len(rest)) {
		return b, nil, errFraming
	}
	b.thread, b.time, b.body = head[1], head[2], rest[:head[3]]
	return b, rest[head[3]:], nil
}

// Clocks is one moment, read from the runtime's clocks as a generation began.
type Clocks struct {
	Monotonic, Unix int64 // nanoseconds

	ticks, ticksPerSecond uint64
}

// clocks reads a generation's sync batch, and reports false for any other.
func (b *batch) clocks() (Clocks, bool) {
	if b.experimental || len(b.body) < 2 || b.body[0] != evSync || b.body[1] != evFrequency {
		return Clocks{}, false
	}
	var frequency [1]uint64
	var v [4]uint64 // ticks since the batch's time, monotonic, seconds, nanoseconds
	rest, ok := uvarints(b.body[2:], frequency[:])
	if !ok || len(rest) == 0 || rest[0] != evClockSnapshot {
		return Clocks{}, false
	}
	_, ok = uvarints(rest[1:], v[:])
	c := Clocks{Monotonic: int64(v[1]), Unix: int64(v[2])*1e9 + int64(v[3]), ticks: b.time + v[0], ticksPerSecond: frequency[0]}
	return c, ok && c.ticksPerSecond != 0
}

func uvarints(b []byte, values []uint64) (rest []byte, ok bool) {
	for i := range values {
		if len(b) > 0 && b[0] < 0x80 {
			values[i], b = uint64(b[0]), b[1:]
			continue
		}
		if len(b) > 1 && b[1] < 0x80 {
			values[i], b = uint64(b[0]&0x7f)|uint64(b[1])<<7, b[2:]
			continue
		}
		v, n := binary.Uvarint(b)
		if n <= 0 {
			return nil, false
		}
		values[i], b = v, b[n:]
	}
	return b, true
}

func badEvent(kind byte) error {
	return fmt.Errorf("an event of type %d is unknown, misplaced or cut short", kind)
}
