// Package gotrace handles the Go runtime's execution trace as data.
//
// The runtime writes its trace in generations of about a second. Each one has
// its own strings and stacks, and restates what every goroutine is doing, so it
// can be kept, dropped and parsed by itself. A [Splitter] cuts a flight
// recorder's output into generations, [Generation.Pieces] and an [Assembler]
// carry them through a recording, and a [Parser] reduces one to the few kinds
// of [Step] that explanations and wall profiles need.
//
// The parser is our own, because it runs inside the host: it reads a generation where
// it lies, follows goroutines but not processors, and asks before it takes memory. Its
// tests compare it with golang.org/x/exp/trace. wire.go has the format, tables.go a
// generation's strings and stacks, threads.go the merging of threads' events, and
// parser.go what each event means.
package gotrace

import "bytes"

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

// Splitter takes what a flight recorder writes, which is the header and then one
// batch to a call, and finds the generations that are new.
//
// It keeps the slices that it is given, which the recorder never changes. So the size of
// a generation is known before it is copied, and one that does not fit is never copied.
type Splitter struct {
	// After is the number of the last generation that is not wanted.
	After uint64
	// Found is the result, oldest first.
	Found []Found
	// Written counts all bytes, wanted or not.
	Written int64

	current Found
	header  []byte
}

// Found is a generation that still lies in the recorder's memory.
type Found struct {
	Number uint64
	Began  Clocks
	Size   int64
	parts  [][]byte
}

// Copy returns the generation, with From in Unix nanoseconds and To not set.
func (f *Found) Copy() *Generation {
	return &Generation{Number: f.Number, From: f.Began.Unix, Data: bytes.Join(f.parts, nil)}
}

func (f *Found) add(part []byte) { f.parts, f.Size = append(f.parts, part), f.Size+int64(len(part)) }

// Write takes the header or one batch.
func (s *Splitter) Write(p []byte) (int, error) {
	s.Written += int64(len(p))
	switch {
	case s.header == nil:
		if len(p) != HeaderSize {
			return 0, errFraming
		}
		s.header = bytes.Clone(p)
	case len(p) == 1 && p[0] == evEndOfGeneration:
		if s.current.parts != nil {
			if s.current.Began == (Clocks{}) {
				return 0, errFraming
			}
			s.current.add(p)
			s.Found = append(s.Found, s.current)
		}
		s.current = Found{}
	default:
		b, rest, err := cutBatch(p)
		if err != nil || len(rest) > 0 {
			return 0, errFraming
		}
		if b.generation <= s.After {
			break
		}
		if s.current.parts == nil {
			s.current.Number = b.generation
			s.current.add(s.header)
		}
		s.current.add(p)
		if clocks, ok := b.clocks(); ok {
			s.current.Began = clocks
		}
	}
	return len(p), nil
}
