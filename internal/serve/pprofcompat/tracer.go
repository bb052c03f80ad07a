package pprofcompat

import (
	"bytes"
	"runtime/trace"
	"slices"
	"sync"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// tracer is the runtime's one trace.Start writer, shared out among taps.
//
// A trace is a header and then generations of about a second, each of which can be
// read without those before it. So a tap that comes late gets the header and joins
// when the next generation begins, and one that is done early stays until the
// current one ends.
//
// The runtime calls Write from a goroutine that also feeds the flight recorder, and
// which trace.Stop waits for. So Write only ever copies.
//
// Lock order: tracing, then mu.
type tracer struct {
	holders int // taps whose time is not up; under tracing

	mu     sync.Mutex // also guards the taps
	header []byte
	taps   []*tap
}

var tracing struct {
	sync.Mutex
	running *tracer
}

// attach starts the trace if no other tap has.
func attach(t *tap) (*tracer, error) {
	tracing.Lock()
	defer tracing.Unlock()
	tr := tracing.running
	if tr == nil {
		tr = &tracer{taps: []*tap{t}}
		if err := trace.Start(tr); err != nil {
			return nil, fault.Conflict.Errorf("the host is taking an execution trace of its own (%v); try again when it has finished", err)
		}
		tracing.running = tr
	} else {
		tr.mu.Lock()
		tr.taps = append(tr.taps, t)
		tr.mu.Unlock()
	}
	tr.holders++
	return tr, nil
}

// release says that a tap's time is up. The last one stops the trace.
func (tr *tracer) release(t *tap) {
	tracing.Lock()
	defer tracing.Unlock()
	tr.holders--
	if tr.holders > 0 {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		t.leaving = true
		return
	}
	trace.Stop() // returns once the last generation has been written
	tracing.running = nil
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, other := range tr.taps {
		other.end(nil)
	}
	tr.taps = nil
}

func (tr *tracer) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	piece := bytes.Clone(p) // the taps share it, and none changes it
	// The runtime writes the header, and the byte that ends a generation, each alone.
	atBoundary := tr.header == nil || len(piece) == 1
	if tr.header == nil {
		tr.header = piece
	}
	for _, t := range tr.taps {
		if t.joined {
			t.push(piece)
		}
		switch {
		case atBoundary && !t.joined:
			t.joined = true
			t.push(tr.header)
		case atBoundary && t.leaving:
			t.end(nil)
		}
	}
	tr.taps = slices.DeleteFunc(tr.taps, func(t *tap) bool { return t.ended })
	return len(p), nil
}
