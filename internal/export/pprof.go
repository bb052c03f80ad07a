package export

import (
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Field numbers of the Profile message in pprof's profile.proto.
const (
	pprofSampleType        = 1
	pprofSample            = 2
	pprofMapping           = 3
	pprofLocation          = 4
	pprofFunction          = 5
	pprofString            = 6
	pprofTime              = 9
	pprofDuration          = 10
	pprofPeriodType        = 11
	pprofPeriod            = 12
	pprofComment           = 13
	pprofDefaultSampleType = 14
)

// message is an encoded protocol buffer.
type message []byte

func (m message) int(field int, v int64) message {
	return binary.AppendUvarint(append(m, byte(field<<3)), uint64(v))
}

func (m message) bytes(field int, v []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|2)), uint64(len(v))), v...)
}

// pprofWriter streams a profile out. Repeated fields may come in any order, so
// each string, function and location is written when it is first needed, and the
// profile is never held a second time as pprof's own package would hold it.
type pprofWriter struct {
	output
	*profile.Profile
	strings   map[string]int64
	functions map[pprofFunc]int64
	locations map[profile.IndexList]int64
	mappings  []pprofMap // the id of each is its index plus one
}

type pprofFunc struct {
	name, file string
	startLine  int
}

type pprofMap struct {
	event.Mapping
	unnamed bool // it has code for pprof to name, from the file
}

// gzipMemory is what a gzip.Writer allocates.
const gzipMemory = 1200 << 10

func renderPprof(w io.Writer, p *profile.Profile, o Options) error {
	// pprof's readers take the message with or without gzip, and the second needs no memory.
	out, finish := w, func() error { return nil }
	if o.CacheMemory.Reserve(gzipMemory) {
		defer o.CacheMemory.Release(gzipMemory)
		zw := gzip.NewWriter(w)
		out, finish = zw, zw.Close
	}
	e := &pprofWriter{
		output: output{w: out}, Profile: p,
		strings: map[string]int64{}, functions: map[pprofFunc]int64{}, locations: map[profile.IndexList]int64{},
	}
	e.header()
	for _, r := range p.Rows {
		e.sample(r)
		if err := e.spill(); err != nil {
			return err
		}
	}
	e.putMappings()
	if err := e.drain(); err != nil {
		return err
	}
	return finish()
}

func (e *pprofWriter) put(field int, m []byte) { e.buf = message(e.buf).bytes(field, m) }

func (e *pprofWriter) putInt(field int, v int64) { e.buf = message(e.buf).int(field, v) }

// string returns an index in the string table. pprof prints names as they are,
// so they are made printable here.
func (e *pprofWriter) string(s string) int64 {
	id, ok := e.strings[s]
	if !ok {
		id = int64(len(e.strings))
		e.strings[s] = id
		e.put(pprofString, []byte(words.Printable(s)))
	}
	return id
}

// pprofTypes names the count, the weight and the period of a measure. Where runtime/pprof
// has the same measure these are its names, so that pprof can merge and compare the two.
func pprofTypes(m event.Measure) (count, weight, period string) {
	switch {
	case m == event.MeasureAlloc:
		return "alloc_objects", "alloc_space", "space"
	case m == event.MeasureLive:
		return "inuse_objects", "inuse_space", "space"
	case m.Unit == event.MeasureAlloc.Unit:
		return "objects", m.Name, m.Name
	}
	return "samples", m.Name, m.Name
}

func (e *pprofWriter) header() {
	e.string("") // index 0
	valueType := func(name, unit string) message { return message{}.int(1, e.string(name)).int(2, e.string(unit)) }
	count, weight, period := pprofTypes(e.Measure)
	e.put(pprofSampleType, valueType(count, "count"))
	e.put(pprofSampleType, valueType(weight, e.Measure.Unit))
	e.put(pprofPeriodType, valueType(period, e.Measure.Unit))
	e.putInt(pprofPeriod, max(1, e.Total/max(1, e.Count)))
	e.putInt(pprofDefaultSampleType, e.string(weight))
	e.putInt(pprofTime, e.Info.Start)
	e.putInt(pprofDuration, e.Info.End-e.Info.Start)
	for _, note := range render.ProfileNotes(e.Profile) {
		// pprof hides a comment that begins with #.
		e.putInt(pprofComment, e.string(strings.TrimLeft(note, "#")))
	}

	// pprof takes the first mapping for the program. A recording with no addresses has a
	// stand-in, which says that every name is known, so pprof looks for no binary.
	program := event.Mapping{File: cmp.Or(e.Info.Process.Name, "program")}
	if i := slices.IndexFunc(e.Frames, func(f profile.Frame) bool { return f.Mapping != nil && f.Mapping.Main }); i >= 0 {
		program = *e.Frames[i].Mapping
	}
	e.mappings = []pprofMap{{Mapping: program}}
}

// putMappings comes last, once it is known which of them have code without a name.
func (e *pprofWriter) putMappings() {
	for i, mapping := range e.mappings {
		m := message{}.int(1, int64(i+1)).int(2, int64(mapping.Start)).int(3, int64(mapping.Limit)).int(4, int64(mapping.Offset))
		m = m.int(5, e.string(mapping.File)).int(6, e.string(mapping.BuildID))
		if !mapping.unnamed {
			m = m.int(7, 1).int(8, 1).int(9, 1).int(10, 1) // it has functions, files, lines and inlining
		}
		e.put(pprofMapping, m)
	}
}

// mapping returns the id of a frame's mapping, or 0 for none.
func (e *pprofWriter) mapping(f profile.Frame) int64 {
	const most = 4096 // a damaged file may claim any number
	if f.Mapping == nil {
		if e.mappings[0].Main {
			return 0
		}
		return 1
	}
	i := slices.IndexFunc(e.mappings, func(m pprofMap) bool { return m.Mapping == *f.Mapping })
	if i < 0 {
		if i = len(e.mappings); i == most {
			return 0
		}
		e.mappings = append(e.mappings, pprofMap{Mapping: *f.Mapping})
	}
	e.mappings[i].unnamed = e.mappings[i].unnamed || f.Unnamed()
	return int64(i + 1)
}

func (e *pprofWriter) sample(r profile.Row) {
	stack := e.Stacks[r.Stack]
	var ids []byte
	// A location is one physical frame, with the calls that were inlined into it.
	for from, i := 0, 0; i < stack.Len(); i++ {
		if !e.Frames[stack.At(i)].Inlined || i == stack.Len()-1 {
			ids = binary.AppendUvarint(ids, uint64(e.location(stack.Slice(from, i+1))))
			from = i + 1
		}
	}
	m := message{}.bytes(1, ids).int(2, r.Count).int(2, r.Weight)
	for _, l := range e.LabelSets[r.Labels] {
		m = m.bytes(3, message{}.int(1, e.string(l.Key)).int(2, e.string(l.Value)))
	}
	e.put(pprofSample, m)
}

func (e *pprofWriter) location(frames profile.IndexList) int64 {
	id, ok := e.locations[frames]
	if !ok {
		id = int64(len(e.locations) + 1)
		e.locations[frames] = id
		leaf := e.Frames[frames.At(0)]
		m := message{}.int(1, id).int(2, e.mapping(leaf)).int(3, int64(leaf.Address))
		for i := range frames.Len() {
			// With no line, pprof shows the name that it finds in the file, or else the name of the file.
			if f := e.Frames[frames.At(i)]; !f.Unnamed() {
				m = m.bytes(4, message{}.int(1, e.function(f)).int(2, int64(f.Line)))
			}
		}
		e.put(pprofLocation, m)
	}
	return id
}

func (e *pprofWriter) function(f profile.Frame) int64 {
	key := pprofFunc{cmp.Or(f.Symbol, f.Func), f.File, f.StartLine}
	id, ok := e.functions[key]
	if !ok {
		id = int64(len(e.functions) + 1)
		e.functions[key] = id
		m := message{}.int(1, id).int(2, e.string(key.name)).int(4, e.string(key.file)).int(5, int64(key.startLine))
		// Given a system name, pprof may take it for C++ and cut away what is in
		// brackets. So only real code has one, as in the runtime's profiles.
		if f.Address != 0 {
			m = m.int(3, e.string(key.name))
		}
		e.put(pprofFunction, m)
	}
	return id
}
