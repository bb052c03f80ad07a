package blackbox

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	lineSlots    = 32
	lineSlotSize = 1024
	linesSize    = lineSlots * lineSlotSize
	// lineHeader is a slot's checksum and length.
	lineHeader = 6

	// A goroutine waits for the write of an error for errorPatience at most, and of a fatal line
	// for fatalPatience. Writing to the kernel's cache takes microseconds, unless the disk is in trouble.
	errorPatience = 50 * time.Millisecond
	fatalPatience = time.Second
	// All waits for errors together get one part in waitShare of the time, saved up for at most waitWindow.
	waitShare  = 100
	waitWindow = 10 * time.Second
	// maxWrites bounds the goroutines that a stuck disk can hold.
	maxWrites = 8
)

// lastLines keeps each log line as it is logged, since os.Exit or a crash may come before the
// ring's next write. Every line goes to the table's shared memory. That may be lost with the
// container, and only Linux has it, so errors also go to the run's errors file.
//
// Each of the two is a ring of slots with checksums, so writers take no lock: a slot that two of
// them met in, or that the death cut short, reads as empty.
type lastLines struct {
	table   *table
	session *session.Session // its clock dates the lines, as it does their events
	file    *os.File

	lines, errors atomic.Uint32 // how many slots have been taken in each ring
	writes        atomic.Int32  // under way
	paidUntil     atomic.Int64  // by rt.Now, when the waits so far are within their share
	exiting       atomic.Bool   // log.Fatal has been called
}

// lastLine is a log line that may not have reached the ring. It is stored in death.json.
type lastLine struct {
	Time      int64       `json:"time"`
	Activity  uint64      `json:"activity,omitempty"`
	Level     event.Level `json:"level"`
	LevelName string      `json:"levelName"`
	Message   string      `json:"message"`
	Source    string      `json:"source,omitempty"`
	Attrs     string      `json:"attrs,omitempty"`
}

var slotBuffers = sync.Pool{New: func() any { return new([lineSlotSize]byte) }}

// note has the type that [pipe.SetLogJournal] takes.
func (l *lastLines) note(line pipe.LogNote) {
	if line.Level > event.Informational {
		return
	}
	if line.Level > event.Error && isInLogFatal() {
		if l.exiting.Swap(true) {
			return // the same line, on its way through the log package and a handler
		}
		line.Level, line.LevelName = event.Error, "FATAL"
	} else if isErrorInWords(line.Level, line.Message, len(line.Attrs) > len("{}")) {
		line.Level = event.Error
	}
	buffer := slotBuffers.Get().(*[lineSlotSize]byte)
	defer slotBuffers.Put(buffer)
	slot := encodeLine(buffer[:0], l.session.Now().UnixNano(), &line)
	copy(l.table.layout.lines[l.lines.Add(1)%lineSlots*lineSlotSize:], slot)
	runtime.KeepAlive(l.table)

	switch now := rt.Now(); {
	case death.IsFatalLevel(line.LevelName):
		l.write(slot, fatalPatience)
	case line.Level <= event.Error && l.paidUntil.Load()-now < int64(waitWindow):
		l.write(slot, errorPatience)
		l.paidUntil.Store(max(l.paidUntil.Load(), now) + min(rt.Now()-now, int64(errorPatience))*waitShare) // a lost update only forgives one wait
	}
}

// isErrorInWords takes an error that was logged through package log, which has no levels and no attributes.
func isErrorInWords(level event.Level, message string, hasAttrs bool) bool {
	return level == event.Informational && !hasAttrs && event.ReadsAsError(message)
}

// writeAt is how the errors file is written. Tests replace it, to make a disk slow.
var writeAt = (*os.File).WriteAt

// write puts a slot in the errors file, and waits for that for a time.
func (l *lastLines) write(slot []byte, patience time.Duration) {
	if l.writes.Add(1) > maxWrites {
		l.writes.Add(-1)
		return
	}
	slot, done := slices.Clone(slot), make(chan struct{})
	go func() {
		defer close(done)
		defer l.writes.Add(-1)
		_, _ = writeAt(l.file, slot, int64(l.errors.Add(1)%lineSlots*lineSlotSize)) // the ring reports a disk that fails
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// encodeLine appends a slot of at most lineSlotSize bytes to an empty one.
func encodeLine(slot []byte, at int64, line *pipe.LogNote) []byte {
	slot = append(slot, make([]byte, lineHeader)...)
	slot = append(le.AppendUint64(le.AppendUint64(slot, uint64(at)), line.Activity), byte(line.Level))
	slot = event.AppendString(slot, line.LevelName[:min(len(line.LevelName), 16)])
	slot = event.AppendString(slot, line.Source[:min(len(line.Source), 100)])
	slot = event.AppendString(slot, line.Message[:min(len(line.Message), 500)])
	slot = append(slot, line.Attrs[:min(len(line.Attrs), lineSlotSize-len(slot))]...)
	le.PutUint16(slot[4:], uint16(len(slot)))
	le.PutUint32(slot, crc32.ChecksumIEEE(slot[4:]))
	return slot
}

func decodeLine(slot []byte) (line lastLine, ok bool) {
	size := int(le.Uint16(slot[4:]))
	if size <= lineHeader || size > len(slot) || le.Uint32(slot) != crc32.ChecksumIEEE(slot[4:size]) {
		return line, false
	}
	d := event.NewDecoder(slot[lineHeader:size])
	text := func(b []byte) string { return strings.ToValidUTF8(string(b), "") }
	line = lastLine{
		Time: d.Int(event.KindInt64), Activity: d.Uint(event.KindUint64), Level: event.Level(d.Uint(event.KindUint8)),
		LevelName: text(d.Bytes()), Source: text(d.Bytes()), Message: text(d.Bytes()), Attrs: text(d.Rest()),
	}
	return line, !d.Short()
}

// readLastLines returns the lines of a dead run's errors file and of its table, which may be nil, oldest first.
func readLastLines(dir string, t *table) (lines []lastLine) {
	rings := [][]byte{readFrom(filepath.Join(dir, errorsFile), 0)}
	if t != nil {
		rings = append(rings, t.layout.lines[:])
	}
	for _, ring := range rings {
		for ; len(ring) >= lineSlotSize; ring = ring[lineSlotSize:] {
			if line, ok := decodeLine(ring[:lineSlotSize]); ok {
				lines = append(lines, line)
			}
		}
	}
	slices.SortFunc(lines, func(a, b lastLine) int { return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Message, b.Message)) })
	return slices.Compact(lines)
}

// lineSchemas has the event of a last line for each level, with the fields of any other log event.
var lineSchemas = func() (schemas [event.Informational + 1]*event.Schema) {
	for level := range schemas {
		schemas[level] = &event.Schema{Provider: death.Schema.Provider, Name: "Log", Level: max(event.Level(level), event.Error), Role: event.RoleLog, Fields: []event.Field{
			field("level", event.KindString), field("message", event.KindString), field("source", event.KindString), field("attrs", event.KindJSON),
		}}
	}
	return schemas
}()

func (l lastLine) record() *event.Record {
	attrs := []byte(cmp.Or(l.Attrs, "{}"))
	if !json.Valid(attrs) {
		attrs, _ = json.Marshal(map[string]string{"cut": l.Attrs}) // strings always marshal
	}
	var payload []byte
	for _, text := range []string{l.LevelName, l.Message, l.Source, string(attrs)} {
		payload = event.AppendString(payload, text)
	}
	return &event.Record{Schema: lineSchemas[min(l.Level, event.Informational)], Time: l.Time, Activity: l.Activity, Payload: payload}
}
