package blackbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/deathtext"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/provider/goruntime"
)

const (
	// examinedSegments is how many of the newest files are searched for the last moments.
	examinedSegments = 3
	maxFlights       = 1000
	// stale is how long a process may outlive its last beat before that beat says nothing of its end.
	stale = 3 * time.Second
	// exitAfterClose is how long deferred calls may take between a Close and the error that they exit with.
	exitAfterClose = 10 * time.Second
)

// systemRoot has /proc and /sys. Tests replace it.
var systemRoot = func() fs.FS { return os.DirFS("/") }

// examine gathers the evidence of a run, and judges it unless its process is alive. It also
// returns the last sign of life. A run that is over has no Death if its process did not die.
func (r *Run) examine(m *manifest, alive bool) (verdict, time.Time) {
	e := &death.Evidence{Process: m.Process, Started: m.Started.UnixNano(), Last: m.Started.UnixNano(), Longest: map[string]time.Duration{}}
	kills, lastLog := r.readTail(e, m)
	recorded := e.Last
	if stamp := readFrom(filepath.Join(r.dir, lockFile), 0); len(stamp) == 8 {
		e.Last = max(e.Last, int64(le.Uint64(stamp)))
	}
	var v verdict
	var t *table
	if !alive {
		t = r.readTable(e)
		v.LastLines = takeLastLines(e, readLastLines(r.dir, t), lastLog, recorded)
	}
	if gap := time.Duration(e.Last - recorded); gap > stale {
		if e.Unrecorded = gap; t == nil {
			e.Requests, e.InFlightTotal = nil, 0
		}
	}
	if !alive {
		readCrashText(r.dir, t, e)
		r.crashText = e.CrashText
		closed := exists(filepath.Join(r.dir, closedFile))
		e.ClosedInPanic = closed && e.WhyNoText != "" && !exists(filepath.Join(r.dir, unsureFile))
		outlived := closed && !e.ClosedInPanic && !slices.ContainsFunc(v.LastLines, func(line lastLine) bool { return line.endsClosedRun(recorded) })
		if e.CrashText == "" && (outlived || hasReplacedProgram(m)) {
			return verdict{}, time.Time{}
		}
		compareMachines(e, m, kills)
		v.Death = deathtext.Summarized(death.Judge(e))
	}
	open := e.InFlight()
	for _, s := range open[:min(len(open), maxFlights)] {
		w := s.Work
		v.InFlight = append(v.InFlight, flight{s.ID, s.Start, w.Method, w.Route, w.Path, w.System, w.Traceparent, w.Stream})
	}
	v.Total = max(e.InFlightTotal, len(open))
	return v, time.Unix(0, e.Last)
}

// takeLastLines adds lines to the evidence, and returns those that the ring lacks. It is given the
// times of the ring's last log line and last record.
func takeLastLines(e *death.Evidence, lines []lastLine, lastLog, recorded int64) (late []lastLine) {
	for _, line := range lines {
		// A line much older than the ring's end may be in the part of it that was not read.
		if line.Time > max(lastLog, recorded-int64(time.Second)) {
			late, e.Last = append(late, line), max(e.Last, line.Time)
		}
		// The ring may have a fatal line too, but not marked as one.
		if line.Time > lastLog && line.Level <= event.Error || death.IsFatalLevel(line.LevelName) {
			e.Errors.Add(death.ReadLogLine(line.record()))
		}
	}
	return late
}

// endsClosedRun reports whether a line shows an exit, after a Close beside a panic that was then recovered.
func (l lastLine) endsClosedRun(closed int64) bool {
	return death.IsFatalLevel(l.LevelName) || l.Level <= event.Error && l.Time > closed && time.Duration(l.Time-closed) < exitAfterClose
}

// hasReplacedProgram reports whether the process of a run that is over still lives, as after syscall.Exec.
func hasReplacedProgram(m *manifest) bool {
	return m.Birth != "" && m.Birth == birthOf(m.Process.PID) && m.Machine.Boot == goruntime.ReadMachine(systemRoot()).Boot
}

// readTail takes the last readings, errors and beat from the ring. It returns the cgroup's count
// of kills as it last stood, and the time of the last log line.
func (r *Run) readTail(e *death.Evidence, m *manifest) (kills, lastLog int64) {
	kills = m.Machine.OOMKills
	begun, listed := map[uint64]death.Served{}, map[uint64]death.Served{}
	c := r.newChain(context.Background(), r.segments[max(len(r.segments)-examinedSegments, 0):])
	defer c.closeSegment()
	c.closing = true // there is no verdict to add yet
	c.own = func(record *event.Record) {
		e.Last = max(e.Last, record.Time)
		switch record.Schema.Name {
		case begunSchema.Name:
			s := readBegun(record)
			begun[s.ID] = s
		case beatSchema.Name:
			b := readBeat(record.Payload)
			next := make(map[uint64]death.Served, len(b.inFlight))
			for _, id := range b.inFlight {
				if s, ok := begun[id]; ok {
					next[id] = s
				} else if s, ok := listed[id]; ok {
					next[id] = s
				}
			}
			clear(begun)
			listed, e.InFlightTotal = next, b.total
			if n := len(e.Memory); n > 0 {
				e.Memory[n-1].Runtime = max(e.Memory[n-1].Runtime, b.runtimeBytes)
			}
		}
	}
	for record, err := range event.Records(c) {
		if err != nil {
			break // what was read before is evidence all the same
		}
		e.Last = max(e.Last, record.Time)
		switch record.Schema.Role {
		case event.RoleLog:
			if lastLog = record.Time; record.Schema.Level <= event.Error || event.ReadsAsError(record.TextField("message")) {
				if line := death.ReadLogLine(record); record.Schema.Level <= event.Error || isErrorInWords(record.Schema.Level, line.Message, line.Attrs != "") {
					e.Errors.Add(line)
				}
			}
		case event.RoleRequest:
			if record.Duration > time.Second && len(e.Longest) < maxFlights {
				route := record.Work().Route
				e.Longest[route] = max(e.Longest[route], record.Duration)
			}
			if _, ok := listed[record.Activity]; ok {
				delete(listed, record.Activity)
				e.InFlightTotal--
			}
		case event.RoleCounters:
			if reading, count, ok := readCounters(record, m); ok {
				e.Memory, kills = append(e.Memory, reading), count
			}
		}
	}
	for _, s := range listed {
		e.Requests = append(e.Requests, s)
	}
	return kills, lastLog
}

func readCounters(r *event.Record, m *manifest) (reading death.Reading, kills int64, ok bool) {
	number := func(name string) int64 { return r.IntField(name, event.KindInt64) }
	reading = death.Reading{At: r.Time, Used: number("containerMemoryBytes"), Limit: number("containerLimitBytes"), Runtime: number("runtimeBytes")}
	if kill := number("containerMaxBytes"); kill > 0 { // a lower limit only slows the process down
		reading.Limit = kill
	}
	if reading.Limit <= 0 || reading.Used < 0 {
		reading.Used, reading.Limit = number("rssBytes"), m.Machine.MemoryBytes
	}
	return reading, number("oomKills"), reading.Runtime > 0
}

// readTable puts the requests as of the death in the place of those as of the last beat.
// It returns nil if the table is lost.
func (r *Run) readTable(e *death.Evidence) *table {
	for _, path := range tablePaths(r.dir) {
		t := parseTable(readFrom(path, 0))
		if t == nil {
			continue
		}
		e.Requests = t.requests(true)
		for _, s := range e.Requests {
			e.Last = max(e.Last, s.Start, s.End)
		}
		overflow := t.layout.overflow.Load()
		if e.Exact = overflow == 0 || time.Duration(e.Last-t.layout.epoch-overflow) > ringTime; e.Exact {
			e.InFlightTotal = 0
		}
		return t
	}
	return nil
}

// compareMachines sees what has happened since the death, if this is where it died. A count of
// kills that has not risen proves nothing: a new container has a new count under the same name.
func compareMachines(e *death.Evidence, m *manifest, kills int64) {
	then, now := m.Machine, goruntime.ReadMachine(systemRoot())
	if host, _ := os.Hostname(); host != m.Process.Host || then.Boot == "" || now.Boot == "" {
		return
	}
	e.Rebooted = now.Boot != then.Boot
	e.Killed = !e.Rebooted && now.Group == then.Group && kills >= 0 && now.OOMKills > kills
}
