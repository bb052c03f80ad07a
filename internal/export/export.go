// Package export turns a recording into the formats that other tools open.
//
// Every format reads an [event.Reader] once, from start to end, so a live
// session, a capture and a file take the same path, over HTTP and on the command
// line. Formats are of two sorts. Streams (ndjson, chrome, nettrace) write as
// they read. Profiles (pprof, folded, top, speedscope, html, flame) have package
// profile add stacks up as they come, and write at the end. Neither holds the recording: every cache and
// table has a bound, and a profile says so when one made it fold anything.
//
// Names and values come from the traced program or from a file, so each format
// escapes what would be syntax to its reader, or a command to a terminal.
package export

import (
	"cmp"
	"io"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Format is one way to write a recording.
type Format struct {
	Name        string
	Summary     string
	ContentType string
	Extension   string // with its leading dot
	// Streams says that output begins before the source ends.
	Streams bool
	// Bulk says that the format wants the pieces of attachments.
	Bulk bool
	// Profile says that the format adds up stacks, and heeds [Options].
	Profile bool
	// Binary says that the output is not for a terminal.
	Binary bool

	write func(io.Writer, event.Reader, Options) error
}

// Options choose what a profile shows. The zero value is the default view.
type Options struct {
	// These are as in [profile.Options].
	Mode        string
	Labels      []event.Label
	Route, Func string
	ShowIdle    bool

	// Rows is the length of the top table: 0 is the default, and below 0 is all.
	Rows int
	// Inclusive sorts the top table by time with callees, not by own time.
	Inclusive bool
	// Note, if set, is told each note that the output carries, or would carry if
	// the format had room for it. A profile tells them before its first byte.
	Note func(text string)
	// Memory, if set, is asked before tables grow, and a refusal is taken as their
	// bound. The caller closes it once Write has returned.
	Memory *memory.Account
	// CacheMemory is Memory for caches, where a refusal costs time and never detail.
	CacheMemory *memory.Account
}

// Check reports a mistake in the options, so that it is found before recording.
func (o Options) Check() error { return cmp.Or(profile.CheckMode(o.Mode), profile.CheckFunc(o.Func)) }

// Modes returns the values of [Options.Mode] that users may ask for.
func Modes() []string { return profile.Modes() }

func (o Options) tell(notes []string) {
	for _, note := range notes {
		if o.Note != nil {
			o.Note(note)
		}
	}
}

// profileFormat makes a format from a function that renders a profile.
func profileFormat(byLabels bool, write func(io.Writer, *profile.Profile, Options) error) func(io.Writer, event.Reader, Options) error {
	return func(w io.Writer, src event.Reader, o Options) error {
		p, err := profile.Read(src, profile.Options{
			Mode: o.Mode, Labels: o.Labels, Route: o.Route, Func: o.Func, ShowIdle: o.ShowIdle,
			ByLabels: byLabels, Memory: o.Memory, CacheMemory: o.CacheMemory,
		})
		if err != nil {
			return err
		}
		o.tell(render.ProfileNotes(p))
		return write(w, p, o)
	}
}

var formats = []*Format{
	{Name: "nettrace", Summary: "the recording itself, which converts to all the others", ContentType: "application/octet-stream",
		Extension: ".nettrace", Streams: true, Bulk: true, Binary: true,
		write: func(w io.Writer, src event.Reader, o Options) error {
			return nettrace.WriteWith(w, src, nettrace.Options{Memory: o.CacheMemory})
		}},
	{Name: "ndjson", Summary: "every event, one JSON object a line", ContentType: "application/x-ndjson",
		Extension: ".ndjson", Streams: true, write: writeNDJSON},
	{Name: "pprof", Summary: "a profile for go tool pprof", ContentType: "application/octet-stream",
		Extension: ".pb.gz", Profile: true, Binary: true, write: profileFormat(true, renderPprof)},
	{Name: "folded", Summary: "one line a stack, for flame graph tools", ContentType: "text/plain; charset=utf-8",
		Extension: ".folded", Profile: true, write: profileFormat(false, renderFolded)},
	{Name: "speedscope", Summary: "a profile for speedscope", ContentType: "application/json",
		Extension: ".speedscope.json", Profile: true, write: profileFormat(false, renderSpeedscope)},
	{Name: "chrome", Summary: "a timeline for Perfetto", ContentType: "application/json",
		Extension: ".chrome.json", Streams: true, write: writeChrome},
	{Name: "top", Summary: "a table of the costliest functions", ContentType: "text/plain; charset=utf-8",
		Extension: ".txt", Profile: true, write: profileFormat(false, renderTop)},
	{Name: "html", Summary: "a flame graph in one self-contained page", ContentType: "text/html; charset=utf-8",
		Extension: ".html", Profile: true, write: profileFormat(false, renderHTML)},
	{Name: "flame", Summary: "the sums behind a flame graph, as JSON", ContentType: "application/json",
		Extension: ".flame.json", Profile: true, write: profileFormat(false, renderFlame)},
	{Name: "gotrace", Summary: "the execution trace of go.sched, for go tool trace", ContentType: "application/octet-stream",
		Extension: ".trace", Bulk: true, Binary: true, write: writeGoTrace},
}

// Formats returns every format, in the order that help lists them.
func Formats() []*Format { return formats }

// Names returns the name of every format.
func Names() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.Name
	}
	return names
}

// Lookup finds a format by its name, in any letter case.
func Lookup(name string) (*Format, error) {
	wanted := strings.TrimSpace(name)
	if strings.EqualFold(wanted, "chromium") { // as dotnet-trace calls it
		wanted = "chrome"
	}
	for _, f := range formats {
		if strings.EqualFold(f.Name, wanted) {
			return f, nil
		}
	}
	return nil, fault.Invalid.Errorf("unknown format %q: use one of %s", name, strings.Join(Names(), ", "))
}

// Write reads src to its end and writes it to w. Whenever src is idle, a
// streaming format writes out what it holds, and calls w's Flush if it has one.
// A profile that fails has written nothing, unless w itself failed.
func (f *Format) Write(w io.Writer, src event.Reader, o Options) error {
	return f.write(w, src, o)
}

// chunkSize is how much output is gathered for one Write. It leaves room under
// 64 KiB for the line that crosses it.
const chunkSize = 60 << 10

// output gathers text that is appended by hand, and writes it in chunks.
type output struct {
	w   io.Writer
	buf []byte
	err error // the first failed write
}

// spill writes the buffer out once it is a chunk long.
func (o *output) spill() error {
	if len(o.buf) < chunkSize {
		return o.err
	}
	return o.drain()
}

func (o *output) drain() error {
	if len(o.buf) > 0 && o.err == nil {
		_, o.err = o.w.Write(o.buf)
	}
	o.buf = o.buf[:0]
	return o.err
}

// flush pushes everything through to the reader at the far end.
func (o *output) flush() error {
	if err := o.drain(); err != nil {
		return err
	}
	if f, ok := o.w.(interface{ Flush() error }); ok {
		return f.Flush()
	}
	return nil
}

// stream calls add for each record of src, and writes what that appends to the
// buffer. When src fails, what came before the failure is still written.
func (o *output) stream(src event.Reader, add func(*event.Record)) error {
	for r, err := range event.Follow(src, o.flush) {
		if err != nil {
			_ = o.drain() // the first error is the one to tell
			return err
		}
		add(r)
		if err := o.spill(); err != nil {
			return err
		}
	}
	return o.drain()
}
