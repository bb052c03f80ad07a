// Package gotrace handles the Go runtime's execution trace as data.
//
// The runtime writes its trace in generations of about a second. Each one has
// its own strings and stacks, and restates what every goroutine is doing, so it
// can be kept, dropped and parsed by itself. A [Splitter] cuts a flight
// recorder's output into generations, [Generation.Pieces] and an [Assembler]
// carry them through a recording, and a [Parser] reduces one to the few kinds
// of [Step] that explanations and wall profiles need.
package gotrace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
)

// HeaderSize is the length of the text that starts a trace and names its version.
const HeaderSize = 16

// The few bytes of the wire format that framing needs.
const (
	evBatch             = 1
	evFrequency         = 8
	evExperimentalBatch = 49
	evSync              = 50
	evClockSnapshot     = 51
	evEndOfGeneration   = 52
)

// Generation is a stretch of the trace. It never changes once it is shared.
type Generation struct {
	// Number is one more than that of the generation just before it.
	Number uint64
	// From and To bound it, by the clock of whoever holds it. From is the moment
	// of the generation's clock snapshot.
	From, To int64
	// Data is a whole trace file: the header, then this generation.
	Data []byte
}

var errFraming = errors.New("the execution trace is not laid out as in Go 1.26")

// Splitter takes what a flight recorder writes, which is the header and then one
// batch to a call, and copies out the generations that are new.
type Splitter struct {
	// After is the number of the last generation that is not wanted.
	After uint64
	// Generations is the result. From is in Unix nanoseconds, and To is not set.
	Generations []*Generation

	header  []byte
	current Generation
}

// Write takes the header or one batch.
func (s *Splitter) Write(p []byte) (int, error) {
	switch {
	case s.header == nil:
		if len(p) != HeaderSize {
			return 0, errFraming
		}
		s.header = bytes.Clone(p)
	case len(p) == 1 && p[0] == evEndOfGeneration:
		if g := s.current; g.Data != nil {
			if g.From == 0 {
				return 0, errFraming
			}
			// Drop the spare capacity, since the length is what gets charged.
			g.Data = append(append(make([]byte, 0, len(g.Data)+1), g.Data...), p...)
			s.Generations = append(s.Generations, &g)
		}
		s.current = Generation{}
	default:
		if err := s.batch(p); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (s *Splitter) batch(p []byte) error {
	var fields [4]uint64 // generation, thread, time, size
	var body []byte
	ok := false
	if len(p) > 2 && p[0] == evBatch {
		body, ok = uvarints(p[1:], fields[:])
	} else if len(p) > 2 && p[0] == evExperimentalBatch {
		body, ok = uvarints(p[2:], fields[:])
	}
	if !ok || fields[3] != uint64(len(body)) {
		return errFraming
	}
	if fields[0] <= s.After {
		return nil
	}
	if s.current.Data == nil {
		s.current = Generation{Number: fields[0], Data: bytes.Clone(s.header)}
	}
	s.current.Data = append(s.current.Data, p...)
	if at, ok := clockSnapshot(body); ok && p[0] == evBatch {
		s.current.From = at
	}
	return nil
}

// clockSnapshot returns the wall clock in a generation's sync batch.
func clockSnapshot(body []byte) (int64, bool) {
	var frequency [1]uint64
	var clocks [4]uint64 // trace, monotonic, seconds, nanoseconds
	body, ok := bytes.CutPrefix(body, []byte{evSync, evFrequency})
	if ok {
		body, ok = uvarints(body, frequency[:])
	}
	if ok {
		body, ok = bytes.CutPrefix(body, []byte{evClockSnapshot})
	}
	if ok {
		_, ok = uvarints(body, clocks[:])
	}
	return int64(clocks[2])*int64(time.Second) + int64(clocks[3]), ok
}

func uvarints(b []byte, values []uint64) (rest []byte, ok bool) {
	for i := range values {
		v, n := binary.Uvarint(b)
		if n <= 0 {
			return nil, false
		}
		values[i], b = v, b[n:]
	}
	return b, true
}
