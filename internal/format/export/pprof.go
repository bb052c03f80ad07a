package export

import (
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"io"
	"strings"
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
// profile is never held a second time as the profile package would hold it.
type pprofWriter struct {
	output
	*profile
	strings   map[string]int64
	functions map[[2]string]int64
	locations map[frameList]int64
}

func renderPprof(w io.Writer, p *profile, _ Options) error {
	zw := gzip.NewWriter(w)
	e := &pprofWriter{
		output: output{w: zw}, profile: p,
		strings: map[string]int64{}, functions: map[[2]string]int64{}, locations: map[frameList]int64{},
	}
	e.header()
	for _, r := range p.rows {
		e.sample(r)
		if err := e.spill(); err != nil {
			return err
		}
	}
	if err := e.drain(); err != nil {
		return err
	}
	return zw.Close()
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
		e.put(pprofString, []byte(Printable(s)))
	}
	return id
}

func (e *pprofWriter) header() {
	e.string("") // index 0
	valueType := func(name, unit string) message { return message{}.int(1, e.string(name)).int(2, e.string(unit)) }
	name, unit := modes[e.mode].name, "nanoseconds"
	if e.mode == modeEvents {
		unit = "count"
	}
	e.put(pprofSampleType, valueType("samples", "count"))
	e.put(pprofSampleType, valueType(name, unit))
	e.put(pprofPeriodType, valueType(name, unit))
	e.putInt(pprofPeriod, max(1, e.total/max(1, e.count)))
	e.putInt(pprofDefaultSampleType, e.string(name))
	e.putInt(pprofTime, e.info.Start)
	e.putInt(pprofDuration, e.info.End-e.info.Start)
	for _, note := range e.notes {
		// pprof hides a comment that begins with #.
		e.putInt(pprofComment, e.string(strings.TrimLeft(note, "#")))
	}
	// The mapping says that it has functions, files, lines and inlining (7 to 10),
	// so pprof looks for no binary.
	binaryName := e.string(cmp.Or(e.info.Process.Name, "program"))
	e.put(pprofMapping, message{}.int(1, 1).int(5, binaryName).int(7, 1).int(8, 1).int(9, 1).int(10, 1))
}

func (e *pprofWriter) sample(r row) {
	stack := e.stacks[r.stack]
	var ids []byte
	// A location is one physical frame, with the calls that were inlined into it.
	for from, i := 0, 0; i < stack.len(); i++ {
		if !e.frames[stack.at(i)].Inlined || i == stack.len()-1 {
			ids = binary.AppendUvarint(ids, uint64(e.location(stack[4*from:4*(i+1)])))
			from = i + 1
		}
	}
	m := message{}.bytes(1, ids).int(2, r.count).int(2, r.weight)
	for _, l := range e.labelSets[r.labels] {
		m = m.bytes(3, message{}.int(1, e.string(l.Key)).int(2, e.string(l.Value)))
	}
	e.put(pprofSample, m)
}

func (e *pprofWriter) location(frames frameList) int64 {
	id, ok := e.locations[frames]
	if !ok {
		id = int64(len(e.locations) + 1)
		e.locations[frames] = id
		m := message{}.int(1, id).int(2, 1)
		for i := range frames.len() {
			f := e.frames[frames.at(i)]
			m = m.bytes(4, message{}.int(1, e.function(f.Func, f.File)).int(2, int64(f.Line)))
		}
		e.put(pprofLocation, m)
	}
	return id
}

// function leaves the system name out. With one, pprof takes the name for C++
// and cuts away whatever is in brackets.
func (e *pprofWriter) function(name, file string) int64 {
	id, ok := e.functions[[2]string{name, file}]
	if !ok {
		id = int64(len(e.functions) + 1)
		e.functions[[2]string{name, file}] = id
		e.put(pprofFunction, message{}.int(1, id).int(2, e.string(name)).int(4, e.string(file)))
	}
	return id
}
