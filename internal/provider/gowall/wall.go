// Package gowall is the go.wall provider: where goroutines spend elapsed time,
// whether they run or wait.
//
// An engine finds that out and writes Sample events for each session. This file
// declares the provider and chooses the engine. The snapshot engine looks at every
// goroutine's stack now and then: snapshot.go shares that among sessions, budget.go
// says how often it can be afforded, site.go reads what a stack is doing, and
// census.go decides which goroutines are idle. The trace engine (trace.go) follows
// every goroutine through the execution trace instead, and follower.go adds that up.
package gowall

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const (
	defaultHz = 50
	maxHz     = 10000

	autoEngine     = "auto"
	snapshotEngine = "snapshot"
)

// sample is some goroutines that were in one place for a while.
type sample struct {
	// Weight is elapsed time, summed over the goroutines.
	Weight time.Duration `diag:"weight"`
	// State is "running", "runnable", or why they wait.
	State      string `diag:"state"`
	Goroutines uint32 `diag:"goroutines"`
	// Idle says that they have been waiting for work all along. Profiles leave
	// such samples out unless asked.
	Idle bool `diag:"idle"`
}

// sampleEvent is set as the provider is declared, since the provider's Start writes
// it and so neither can be the other's initializer.
var sampleEvent *eventpipe.Event[sample]

var _ = declare()

func declare() *eventpipe.Provider {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    "go.wall",
		Summary: "Where goroutines spend elapsed time, running or waiting.",
		Arguments: []pipe.Argument{
			{Name: "hz", Default: strconv.Itoa(defaultHz), Summary: "Most snapshots a second; fewer are taken when they cost too much."},
			{Name: "engine", Default: snapshotEngine, Summary: "How to sample: an engine's name, or auto for the best one that can run."},
		},
		Start: listen,
	})
	sampleEvent = eventpipe.NewBuiltinEvent[sample](provider, "Sample", eventpipe.Options{}, pipe.Meaning{Role: event.RoleSample, Measure: event.MeasureWall})
	return provider
}

// An engine serves one session, from start until stop.
type engine struct {
	name  string
	start func(l *pipe.Listener, hz int) (stop func(), err error)
}

// engines returns them best first, which is the order that auto tries.
func engines() []engine {
	return []engine{
		{traceEngine, startTrace},
		{snapshotEngine, startSnapshot},
	}
}

func listen(l *pipe.Listener) (stop func(), err error) {
	hz, err := parseHz(l.Arguments["hz"])
	if err != nil {
		return nil, err
	}
	candidates, err := chooseEngines(l.Arguments["engine"])
	if err != nil {
		return nil, err
	}
	stopLabels := activity.Watch(activity.Routes)
	var refusals []error
	for _, e := range candidates {
		stopEngine, err := e.start(l, hz)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("the %s engine cannot run: %w", e.name, err))
			continue
		}
		u := &Use{Engine: e.name, Hz: hz, Reason: reason(l.Arguments["engine"], refusals)}
		l.Note("go.wall engine", fmt.Sprintf("Wall samples are taken by the %s engine: %s.", u.Engine, u.Reason))
		forget := remember(u)
		return func() {
			stopEngine()
			forget()
			stopLabels()
		}, nil
	}
	stopLabels()
	return nil, errors.Join(refusals...)
}

func reason(asked string, refusals []error) string {
	switch {
	case len(refusals) > 0:
		return errors.Join(refusals...).Error()
	case asked == "":
		return "it is the default in a session"
	case isAuto(asked):
		return "it is the best that can run here"
	}
	return "it was asked for"
}

func isAuto(engine string) bool { return strings.EqualFold(engine, autoEngine) }

func parseHz(text string) (int, error) {
	if text == "" {
		return defaultHz, nil
	}
	hz, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || hz < 1 || hz > maxHz {
		return 0, fault.Invalid.Errorf("hz is %s: give a whole number from 1 to %d", parse.Quote(text), maxHz)
	}
	return hz, nil
}

// chooseEngines returns the engines to try for the argument engine.
func chooseEngines(name string) ([]engine, error) {
	if name == "" {
		name = snapshotEngine
	}
	if isAuto(name) {
		return engines(), nil
	}
	known := []string{autoEngine}
	for _, e := range engines() {
		if strings.EqualFold(name, e.name) {
			return []engine{e}, nil
		}
		known = append(known, e.name)
	}
	return nil, parse.Unknown("wall engine", name, known)
}

// Status describes wall sampling in the process.
type Status struct {
	Listeners int   `json:"listeners"`
	Uses      []Use `json:"uses,omitempty"`
	// Snapshot is nil unless that engine is running.
	Snapshot *SnapshotStatus `json:"snapshot,omitempty"`
}

// Use is what one session asked for and got.
type Use struct {
	Engine string `json:"engine"`
	Hz     int    `json:"hz"`
	Reason string `json:"reason"`
}

var uses struct {
	sync.Mutex
	list []*Use
}

func remember(u *Use) (forget func()) {
	uses.Lock()
	defer uses.Unlock()
	uses.list = append(uses.list, u)
	return func() {
		uses.Lock()
		defer uses.Unlock()
		uses.list = slices.DeleteFunc(uses.list, func(v *Use) bool { return v == u })
	}
}

// ReadStatus describes wall sampling in the process.
func ReadStatus() Status {
	s := Status{Snapshot: readSnapshotStatus()}
	uses.Lock()
	defer uses.Unlock()
	for _, u := range uses.list {
		s.Uses = append(s.Uses, *u)
	}
	s.Listeners = len(s.Uses)
	return s
}
