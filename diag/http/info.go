package diaghttp

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func infoRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/info", summary: "The process and its build, the limits, the memory in use and the fast paths.",
		returns: serverInfo{}, quick: true, handle: serveInfo,
	}, {
		method: http.MethodGet, path: "/providers", summary: "The providers that a session can name, with their events and fields.",
		returns: providerList{}, quick: true, handle: serveProviders,
	}}
}

type serverInfo struct {
	Process    event.Process `json:"process"`
	Time       time.Time     `json:"time"`
	Started    time.Time     `json:"started"`  // when this server was made, which tells a restart that kept its pid
	Uptime     time.Duration `json:"uptimeNs"` // since this server was made
	Goroutines int           `json:"goroutines"`
	GOMAXPROCS int           `json:"gomaxprocs"`
	Access     string        `json:"access"`
	Memory     memory.Usage  `json:"memory"`
	Streams    int           `json:"streams"`
	Limits     limits        `json:"limits"`
	FastPaths  fastPaths     `json:"fastPaths"`
	PollLoop   poll.Status   `json:"pollLoop"`
	Formats    []string      `json:"formats"`
	Panics     fault.Panics  `json:"panics"`
	// View says that this is diagpipe view. Process is then the one in the first recording,
	// Goroutines and GOMAXPROCS are 0, and the rest is about the viewer.
	View bool `json:"view,omitempty"`
}

type limits struct {
	Sessions    int `json:"sessions"`
	Streams     int `json:"streams"`
	Exports     int `json:"exports"`
	Providers   int `json:"providers"`
	BodyBytes   int `json:"bodyBytes"`
	EventBytes  int `json:"eventBytes"`
	StackFrames int `json:"stackFrames"`
	Hz          int `json:"hz"`
}

// fastPaths says which fast paths this build and this server have. /sample/status
// says what the sampler got when it last ran.
type fastPaths struct {
	// RuntimeInternals covers pinned per-P buffers, frame-pointer stacks and the raw clock.
	RuntimeInternals bool `json:"runtimeInternals"`
	// SamplingThread covers the signal engine.
	SamplingThread bool `json:"samplingThread"`
	// Epoll says that the poll loop waits without holding a P.
	Epoll bool `json:"epoll"`
}

func serveInfo(c *call) error { return c.reply(c.info()) }

func (c *call) info() serverInfo {
	s := c.server
	s.mu.Lock()
	streams := s.streams
	s.mu.Unlock()
	loop := poll.ReadStatus(pipe.Key{})
	return serverInfo{
		Process:    s.store.Process(),
		Time:       time.Now().UTC(),
		Started:    s.created.UTC(),
		Uptime:     time.Since(s.created),
		Goroutines: runtime.NumGoroutine(),
		GOMAXPROCS: runtime.GOMAXPROCS(0),
		Access:     c.guard.rule(c.r),
		Memory:     s.store.Memory(),
		Streams:    streams,
		Limits: limits{
			Sessions: pipe.Slots, Streams: maxStreams, Exports: maxExports, Providers: parse.MaxProviders,
			BodyBytes: maxInputBytes, EventBytes: event.MaxPayload, StackFrames: pipe.MaxFrames, Hz: maxHz,
		},
		FastPaths: fastPaths{
			RuntimeInternals: rt.Fast,
			SamplingThread:   rt.Fast && !s.config.NoRuntimeProfiler,
			Epoll:            runtime.GOOS == "linux" && loop.Waits != "channel",
		},
		PollLoop: loop,
		Formats:  export.Names(),
		Panics:   fault.Contained(),
	}
}

type providerList struct {
	Providers []providerEntry `json:"providers"`
}

type providerEntry struct {
	Name      string          `json:"name"`
	Builtin   bool            `json:"builtin"`
	Summary   string          `json:"summary,omitempty"`
	Arguments []pipe.Argument `json:"arguments,omitempty"`
	Roles     []event.Role    `json:"roles,omitempty"` // of its events
	Events    []eventEntry    `json:"events"`
	Notes     []string        `json:"notes,omitempty"`
}

type eventEntry struct {
	Name     string          `json:"name"`
	Role     event.Role      `json:"role,omitempty"`
	Measure  string          `json:"measure,omitempty"` // of a sample
	Unit     string          `json:"unit,omitempty"`
	Level    string          `json:"level"`
	Keywords string          `json:"keywords"` // in hex, since JavaScript's numbers cannot hold 64 bits
	Stack    bool            `json:"stack,omitempty"`
	Activity bool            `json:"activity,omitempty"`
	Fields   []fieldEntry    `json:"fields"`
	Omitted  []pipe.Omission `json:"omitted,omitempty"`
}

type fieldEntry struct {
	Name   string       `json:"name"`
	Type   string       `json:"type"`
	Fields []fieldEntry `json:"fields,omitempty"` // of a struct, or of a slice's structs
}

func serveProviders(c *call) error {
	list := providerList{Providers: []providerEntry{}}
	for _, p := range eventpipe.Describe(pipe.Key{}) {
		entry := providerEntry{Name: p.Name, Builtin: p.Builtin, Summary: p.Summary, Arguments: p.Arguments, Notes: p.Notes, Events: []eventEntry{}}
		for _, e := range p.Events {
			if e.Schema.Bulk {
				continue
			}
			if role := e.Schema.Role; role != "" && !slices.Contains(entry.Roles, role) {
				entry.Roles = append(entry.Roles, role)
			}
			entry.Events = append(entry.Events, eventEntry{
				Role: e.Schema.Role, Measure: e.Schema.Measure.Name, Unit: e.Schema.Measure.Unit,
				Name: e.Schema.Name, Level: e.Schema.Level.String(), Keywords: fmt.Sprintf("%#x", e.Schema.Keywords),
				Stack: e.Stack, Activity: e.Activity, Fields: fieldEntries(e.Schema.Fields), Omitted: e.Omitted,
			})
		}
		list.Providers = append(list.Providers, entry)
	}
	return c.reply(list)
}

func fieldEntries(fields []event.Field) []fieldEntry {
	entries := make([]fieldEntry, len(fields))
	for i, f := range fields {
		inner := &f.Type
		for inner.Kind == event.KindSlice {
			inner = inner.Elem
		}
		entries[i] = fieldEntry{Name: f.Name, Type: f.String(), Fields: fieldEntries(inner.Fields)}
	}
	return entries
}
