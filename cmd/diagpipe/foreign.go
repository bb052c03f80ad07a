package main

import (
	"cmp"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/diagpipe/diagpipe/cmd/diagpipe/internal/foreign"
	"github.com/diagpipe/diagpipe/internal/event"
)

func readTrace(_ *env, in *input) (event.Reader, error) {
	if in.file != nil && in.file.Size() > foreign.MaxTrace {
		return nil, foreign.ErrLargeTrace
	}
	trace, err := loadTrace(in)
	if err != nil {
		return nil, err
	}
	trace.Began = in.date()
	r := foreign.New(event.FromTrace, event.Process{})
	r.AddTrace(trace)
	return r, nil
}

// loadTrace also has garbage collected sooner from now on. A trace's generations are large, and cost the collector nothing to scan.
func loadTrace(r io.Reader) (*foreign.Trace, error) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	trace, err := foreign.LoadTrace(r)
	if err == nil && trace.Size > softMemory/8 && os.Getenv("GOMEMLIMIT") == "" { // a smaller one does not come near it
		debug.SetMemoryLimit(softMemory)
	}
	return trace, err
}

func readProfile(_ *env, in *input) (event.Reader, error) {
	p, err := foreign.ReadProfile(in)
	if err != nil {
		return nil, err
	}
	p.At = cmp.Or(p.At, in.date())
	r := foreign.New(event.FromProfile, event.Process{Name: p.Program()})
	r.AddProfile(p)
	return r, nil
}

// date stands in for that of content which has none.
func (in *input) date() time.Time {
	if in.file != nil {
		return in.file.ModTime()
	}
	return time.Now()
}
