package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// recentDeath is for how long a live diagnosis mentions a death.
	recentDeath = 24 * time.Hour
	// maxCrashLines is how much of a crash's text a report in text shows.
	maxCrashLines = 60
)

// EarlierDeath is the latest death in the black box of a process that runs.
type EarlierDeath struct {
	Capture string // its id
	*death.Death
}

// checkDeath reports the death that a recording ends with, or else mentions a recent one.
func checkDeath(f *facts) (found []*Finding, cannotTell string) {
	switch e := f.earlierDeath; {
	case f.death != nil:
		return []*Finding{f.deathFinding()}, ""
	case e != nil && time.Unix(0, f.to).Sub(e.Time) < recentDeath:
		return []*Finding{f.earlierDeathNote(e)}, ""
	case slices.ContainsFunc(f.info.Notes, func(n event.Note) bool { return n.Topic == event.TopicCutShort }):
		return nil, "The file was cut short, as when its process dies or a download breaks off. Only the black box records a death."
	}
	// Counters show that the process lived to the recording's end.
	return nil, f.whyNoReadings()
}

func (f *facts) earlierDeathNote(e *EarlierDeath) *Finding {
	ago := max(time.Unix(0, f.to).Sub(e.Time), time.Second).Round(time.Second)
	finding := &Finding{
		Severity: Note, Summary: fmt.Sprintf("An earlier process died %v ago. %s", ago, e.Summary),
		Advice:   "The black box has its last minute.",
		Evidence: Evidence{"capture": e.Capture, "link": "/captures/" + e.Capture + "/diagnose"},
	}
	if t := f.target; t.Server != "" {
		finding.Command = t.curl(t.Server + "/captures/" + e.Capture + "/diagnose")
	}
	return finding
}

func (f *facts) deathFinding() *Finding {
	d, logs, growing := f.death, f.logs.list(), f.growingAtDeath()
	hung := d.Kind == death.Unknown && f.wasHung()
	finding := &Finding{
		Severity: severityOfDeath(d, hung, growing), Summary: d.Summary, Advice: adviceOn(d),
		Evidence: Evidence{"death": d, "logs": logs, "growing": growing},
	}
	if hung {
		finding.Summary += " It was hung at the time, so it was probably killed for that."
		finding.Advice = "Mend the hang that the other findings show."
	}
	if d.At != nil {
		finding.placed(words.Frame{Func: d.At.Func, File: d.At.File, Line: d.At.Line})
	}
	if r := d.Request; r != nil {
		if !d.RequestProbable {
			finding.Evidence["request"], finding.Evidence["route"] = r.ID, r.Route
		}
		if r.TraceID != "" && !d.RequestProbable {
			finding.Evidence["traceId"] = r.TraceID
		}
	}
	ask := askRequests
	if d.Kind == rt.CrashOutOfMemory || d.Kind == death.Unknown {
		if len(growing) > 0 {
			finding.Summary += " " + growing[0].sentence(f.span())
			finding.placed(growing[0].At)
		} else if d.Kind == rt.CrashOutOfMemory && d.At == nil {
			largest, _ := f.largest()
			finding.Summary += " No growth of Go's heap was seen, so the memory may be C's or the stacks', or have grown very slowly." + largest
		}
		if len(growing) > 0 || d.Kind == rt.CrashOutOfMemory {
			ask = askAllocations
		}
	}
	finding.Details = slices.Concat(crashLines(d), flightLines(d), logLines(logs), f.growthLines(growing))
	return f.dig(finding, ask, "")
}

// wasHung reports whether the recording has a deadlock, or requests that did not move.
func (f *facts) wasHung() bool {
	deadlocks, _ := checkDeadlock(f)
	stuck, _ := checkStuck(f)
	return len(deadlocks)+len(stuck) > 0
}

// suspectGrowth is enough to suspect a kill for memory where no limit was in sight, as by a node that evicts.
const suspectGrowth = 16 << 20

func severityOfDeath(d *death.Death, hung bool, growing []growth) Severity {
	switch {
	case d.Kind != death.Unknown || hung:
		return Critical
	case !d.IsQuiet() || len(growing) > 0 && growing[0].Growth >= suspectGrowth:
		return Warning
	}
	return Note
}

func adviceOn(d *death.Death) string {
	switch d.Kind {
	case rt.CrashPanic:
		return "Mend the cause of the panic. One that is not recovered, as in a goroutine that a handler starts, ends the whole process."
	case rt.CrashStackOverflow:
		return "Find the recursion in the crash text, and bound it."
	case rt.CrashOutOfMemory:
		return "Bound what grows, or raise the limit. GOMEMLIMIT, set below the container's limit, helps if much of the heap is garbage."
	case rt.CrashFault:
		return "Check the pointers that this code gives to C or gets from unsafe."
	case rt.CrashSignal:
		return "Find who sent the signal: often a supervisor, for a process that did not answer."
	case death.LoggedError:
		return "Mend what that error says. The last logs show what led to it."
	case death.Unknown:
		return "Ask the supervisor for the exit status (kubectl describe pod, systemctl status). If this was a normal stop, call Close on the diagnostics server before exiting."
	}
	return "Read the crash text. For a map or a lock, go test -race finds the other goroutine."
}

func section(title string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	for i := range lines {
		lines[i] = "  " + lines[i]
	}
	return append([]string{"", title}, lines...)
}

func crashLines(d *death.Death) []string {
	var lines []string
	for line := range strings.Lines(d.Text) {
		lines = append(lines, strings.ReplaceAll(strings.TrimRight(line, "\n"), "\t", "    "))
	}
	if len(lines) > maxCrashLines {
		lines = append(lines[:maxCrashLines], "… format=json has more, and so has crash.txt in the black box's folder.")
	}
	return section("Crash text:", lines)
}

func flightLines(d *death.Death) []string {
	if d.InFlightTotal == 0 {
		return []string{"", "No request is known to have been in flight."}
	}
	var lines []string
	for _, r := range d.InFlight {
		line := fmt.Sprintf("%s, for %s", r, words.Duration(r.Duration))
		if r.Path != "" && !strings.HasSuffix(r.Name, r.Path) {
			line += ", path " + r.Path
		}
		if r.TraceID != "" {
			line += ", trace " + r.TraceID
		}
		lines = append(lines, line)
	}
	if more := d.InFlightTotal - len(d.InFlight); more > 0 {
		lines = append(lines, "and "+words.Number(more)+" more")
	}
	return section("In flight, oldest first (which does not make them the cause):", lines)
}

// growth is memory that one function allocated in the recording, and that was still held at its end.
type growth struct {
	At     words.Frame `json:"at"`
	Growth int64       `json:"growthBytes"`
	Bytes  int64       `json:"bytes"`
	// Probable says that no collection has told it from garbage.
	Probable bool `json:"probable,omitempty"`
}

// growingAtDeath asks less than checkHeapGrowth does: a single allocation is no trend, but can kill.
func (f *facts) growingAtDeath() []growth {
	all := []growth{}
	for _, p := range f.places.byFunc {
		g := growth{At: p.at, Growth: min(p.allocated, p.liveAt.Change()), Bytes: p.heap.live}
		// What a function that hardly ever frees has allocated since the last collection is likely alive.
		if held := p.heap.live + p.heap.recent; p.heap.freed <= held/4 && min(p.allocated, held) > g.Growth {
			grown := min(p.allocated, held)
			g = growth{At: p.at, Growth: grown, Bytes: held, Probable: p.heap.recent > grown/2}
		}
		if g.Growth >= leastLeak {
			all = append(all, g)
		}
	}
	slices.SortFunc(all, func(a, b growth) int {
		return cmp.Or(cmp.Compare(b.Growth, a.Growth), cmp.Compare(a.At.Func, b.At.Func))
	})
	return all[:min(len(all), maxLeaks)]
}

func (g growth) sentence(span time.Duration) string {
	if g.Probable {
		return fmt.Sprintf("Memory allocated in %s probably grew by %s in the last %s; no collection had told that from garbage.", g.At, words.Size(g.Growth), words.Duration(span))
	}
	return fmt.Sprintf("Memory allocated in %s grew by %s in the last %s, to %s.", g.At, words.Size(g.Growth), words.Duration(span), words.Size(g.Bytes))
}

func (f *facts) growthLines(growing []growth) []string {
	var lines []string
	for _, g := range growing {
		lines = append(lines, g.sentence(f.span()))
	}
	if largest, _ := f.largest(); largest != "" && len(f.readings) > 0 {
		lines = append(lines, fmt.Sprintf("%s was live.%s", words.Size(f.latest().liveBytes), largest))
	}
	return section("Memory:", lines)
}
