package nettrace

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// This file writes the rows that make a recording useful in dotnet-trace and
// PerfView. They repeat what other rows say, and our reader skips them.

// Made-up addresses lie in one made-up mapping.
const (
	firstAddress = 0x1000_0000
	addressStep  = 4
	mappingSize  = 0x7000_0000
	mappingID    = 1
)

// foreignType is an event that TraceEvent knows by its provider and id.
type foreignType struct {
	provider string
	id       uint64
	name     string
	fields   []wireField
}

var (
	processType = &foreignType{"Universal.System", 0, "ExistingProcess", []wireField{
		{"NamespaceId", codeVarUint}, {"Name", codeArray}, {"NamespaceName", codeArray},
	}}
	// TraceEvent reads no ProcessId here, though the provider's description has one.
	mappingType = &foreignType{"Universal.System", 3, "ProcessMapping", []wireField{
		{"Id", codeVarUint}, {"StartAddress", codeVarUint}, {"EndAddress", codeVarUint},
		{"FileOffset", codeVarUint}, {"FileName", codeArray}, {"MetadataId", codeVarUint},
	}}
	symbolType = &foreignType{"Universal.System", 4, "ProcessSymbol", []wireField{
		{"Id", codeVarUint}, {"MappingId", codeVarUint},
		{"StartAddress", codeVarUint}, {"EndAddress", codeVarUint}, {"Name", codeArray},
	}}
	sampleType = &foreignType{"Microsoft-DotNETCore-SampleProfiler", 0, "ThreadSample", []wireField{
		{"Type", codeInt32}, {"WeightNs", codeVarUint},
	}}
)

// Values of a sample's Type.
const (
	sampleExternal = 1
	sampleManaged  = 2
)

func (w *writer) foreignRow(t *foreignType, h rowHeader, payload []byte) {
	if h.metadata = w.foreign[t]; h.metadata == 0 {
		h.metadata = w.addMetadata(t.appendMetadata)
		w.foreign[t] = h.metadata
	}
	w.row(h, payload)
}

func (t *foreignType) appendMetadata(b []byte, id uint64) []byte {
	return appendSized(b, func(b []byte) []byte {
		b = appendRowHead(b, id, t.provider, t.id, t.name, len(t.fields))
		for _, f := range t.fields {
			b = f.append(b)
		}
		return append(b, 0, 0) // no optional properties
	})
}

func appendUvarints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func appendShortString(b []byte, s string) []byte {
	s = clip(s)
	return append(le.AppendUint16(b, uint16(len(s))), s...)
}

// introduce declares the process, its one mapping and the thread of all records.
func (w *writer) introduce(p event.Process) {
	w.pid = uint64(max(p.PID, 1)) // 0 would be the kernel
	if p.Name == "" {
		p.Name = "go"
	}
	w.addThread(captureThread, "events")
	h := rowHeader{thread: captureThread, time: w.now}
	w.foreignRow(processType, h, appendShortString(appendShortString(appendUvarints(nil, w.pid), p.Name), ""))
	b := appendUvarints(nil, mappingID, firstAddress, firstAddress+mappingSize, 0)
	w.foreignRow(mappingType, h, appendUvarints(appendShortString(b, p.Name), 0))
}

func (w *writer) addThread(index uint64, name string) {
	w.threads = appendSized(w.threads, func(b []byte) []byte {
		b = appendUvarints(b, index, threadProcessID, w.pid, threadOSThreadID, index)
		return event.AppendString(append(b, threadName), name)
	})
}

func (w *writer) symbol(address uint64, name string, at int64) {
	// dotnet-trace takes parentheses for a list of parameters, and would show every
	// method of a type as "http.(*Server)".
	name = strings.ReplaceAll(strings.ReplaceAll(name, "(", ""), ")", "")
	b := appendUvarints(w.payload[:0], w.frameCount, mappingID, address, address+addressStep)
	w.payload = appendShortString(b, name)
	w.foreignRow(symbolType, rowHeader{thread: captureThread, time: at}, w.payload)
}

// player plays samples back on made-up threads, here called lanes.
//
// dotnet-trace ignores weights. It charges a sample with the time until its
// thread's next one, and counts even an empty stack in the total that its
// percentages are of. So samples wait in a queue, and a lane plays them end to end,
// each for as long as it weighs. A lane that finds the queue empty ends for good.
// Totals then come out exact, and a sample shows a little later than it was taken.
type player struct {
	queue   []*queued
	byStack map[string]*queued
	backlog int64 // the weight in the queue
	lanes   []lane
	opened  uint64 // lanes so far
	sawCPU  bool
}

type queued struct {
	addresses string
	weight    int64
}

type lane struct {
	thread uint64
	freeAt int64
}

const (
	// laneBacklog is the weight that it takes to open one more lane. It grows as
	// lanes end, since TraceEvent slows down with every thread that it has seen.
	laneBacklog = int64(100 * time.Millisecond)
	maxLanes    = 256
	maxQueued   = 8192
	// maxWeight keeps sums of absurd weights from overflowing.
	maxWeight = int64(1000 * time.Hour)
)

func (w *writer) enqueue(r *event.Record, addresses string) {
	p := &w.player
	// Those tools have one kind of sample, and the two kinds must not be added up.
	switch cpu := r.Schema.Measure == event.MeasureCPU; {
	case cpu && !p.sawCPU:
		p.sawCPU, p.queue, p.byStack, p.backlog = true, nil, nil, 0
	case !cpu && p.sawCPU:
		return
	}
	if len(p.queue) >= maxQueued && p.byStack[addresses] == nil {
		addresses = "" // the time still counts, under no function
	}
	q := p.byStack[addresses]
	if q == nil {
		if p.byStack == nil {
			p.byStack = map[string]*queued{}
		}
		q = &queued{addresses: addresses}
		p.byStack[addresses], p.queue = q, append(p.queue, q)
	}
	weight := min(max(r.Weight(), 0), maxWeight-p.backlog)
	q.weight += weight
	p.backlog += weight

	ended := int64(p.opened) - int64(len(p.lanes))
	enough := laneBacklog * (1 + ended/4) * int64(len(p.lanes)+1)
	if len(p.lanes) < maxLanes && (p.backlog > enough || len(p.queue) > maxQueued/2) {
		w.openLane()
		w.play(w.now)
	}
}

func (w *writer) openLane() {
	p := &w.player
	p.opened++
	thread := captureThread + p.opened
	w.addThread(thread, "samples")
	p.lanes = slices.Insert(p.lanes, 0, lane{thread, w.now})
}

// play writes what the lanes do up to a time. They are sorted by freeAt.
func (w *writer) play(until int64) {
	p := &w.player
	for len(p.lanes) > 0 && p.lanes[0].freeAt <= until {
		w.makeRoom()
		l := p.lanes[0]
		p.lanes = slices.Delete(p.lanes, 0, 1)
		h := rowHeader{thread: l.thread, time: l.freeAt}
		if len(p.queue) == 0 {
			w.sampleRow(h, sampleExternal, 0)
			continue
		}
		q := p.queue[0]
		p.queue[0], p.queue = nil, p.queue[1:]
		delete(p.byStack, q.addresses)
		p.backlog -= q.weight

		stack := w.stacksByContent[q.addresses]
		if stack == nil {
			stack = w.addStack(q.addresses)
		}
		h.stack = stack.id
		w.sampleRow(h, sampleManaged, q.weight)

		l.freeAt += q.weight
		at := len(p.lanes)
		for at > 0 && p.lanes[at-1].freeAt > l.freeAt {
			at--
		}
		p.lanes = slices.Insert(p.lanes, at, l)
	}
}

func (w *writer) sampleRow(h rowHeader, kind uint32, weight int64) {
	w.payload = binary.AppendUvarint(le.AppendUint32(w.payload[:0], kind), uint64(weight))
	w.foreignRow(sampleType, h, w.payload)
}

// playOut plays all that is left.
func (w *writer) playOut() {
	if p := &w.player; len(p.queue) > 0 && len(p.lanes) == 0 {
		w.openLane()
	}
	w.play(math.MaxInt64)
}
