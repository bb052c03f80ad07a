package sampler

import (
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

const (
	defaultHz = 100
	maxHz     = 10000
)

type sampleFields struct {
	Weight time.Duration `diag:"weight"`
}

// sampleEvent is set as the provider is declared, since the provider's Start writes it.
var sampleEvent *eventpipe.Event[sampleFields]

var _ = declare()

func emitSample(weight time.Duration, x *pipe.Extra) {
	sampleEvent.Emit(pipe.Key{}, sampleFields{weight}, x)
}

// declare registers go.cpu.
func declare() *eventpipe.Event[sampleFields] {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    "go.cpu",
		Summary: "Stacks that are on a CPU, with their pprof labels",
		Arguments: []pipe.Argument{
			{Name: "hz", Default: strconv.Itoa(defaultHz), Summary: "Samples per second of CPU time, up to " + strconv.Itoa(maxHz)},
			{Name: "engine", Default: autoEngine, Summary: "One of " + strings.Join(engineNames(), ", ")},
		},
		Start: func(session *pipe.Listener) (func(), error) {
			return start(session, emitSample)
		},
	})
	sampleEvent = eventpipe.NewBuiltinEvent[sampleFields](provider, "Sample", eventpipe.Options{}, pipe.Meaning{Role: event.RoleSample, Measure: event.MeasureCPU})
	return sampleEvent
}

// emitFunc writes one Sample event.
type emitFunc func(weight time.Duration, x *pipe.Extra)

// start samples for one session.
func start(session *pipe.Listener, emit emitFunc) (stop func(), err error) {
	l := &listener{Listener: session, emit: emit}
	if l.hz, err = parseHz(session.Arguments["hz"]); err != nil {
		return nil, err
	}
	if l.asked, err = parseEngine(session.Arguments["engine"]); err != nil {
		return nil, err
	}
	if session.Level != 0 && session.Level < event.Informational {
		return func() {}, nil // it would take none of the samples
	}
	if err := join(l); err != nil {
		return nil, err
	}
	session.Rest = l.rest
	return func() { leave(l) }, nil
}

func parseHz(text string) (int, error) {
	if text = strings.TrimSpace(text); text == "" {
		return defaultHz, nil
	}
	hz, err := strconv.Atoi(text)
	if err != nil || hz < 1 || hz > maxHz {
		return 0, fault.Invalid.Errorf("go.cpu's hz is %s; give a whole number from 1 to %d", parse.Quote(text), maxHz)
	}
	return hz, nil
}

// parseEngine returns nil for the automatic choice.
func parseEngine(text string) (*kind, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.EqualFold(text, autoEngine) {
		return nil, nil
	}
	for _, k := range kinds {
		if strings.EqualFold(text, k.name) {
			return k, nil
		}
	}
	return nil, parse.Unknown("go.cpu engine", text, engineNames())
}

func engineNames() []string {
	names := []string{autoEngine}
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}
