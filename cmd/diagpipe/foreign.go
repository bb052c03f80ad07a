package main

import (
	"cmp"
	"time"

	"github.com/diagpipe/diagpipe/cmd/diagpipe/internal/foreign"
	"github.com/diagpipe/diagpipe/internal/event"
)

func readTrace(_ *env, in *input) (event.Reader, error) {
	if in.file != nil && in.file.Size() > foreign.MaxTrace {
		return nil, foreign.ErrLargeTrace
	}
	trace, err := foreign.LoadTrace(in)
	if err != nil {
		return nil, err
	}
	trace.Began = in.date()
	r := foreign.New(event.FromTrace, event.Process{})
	r.AddTrace(trace)
	return r, nil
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
