package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/words"
)

func (d *draft) diedEarlier(e rules.DiedEarlier) {
	link := "/captures/" + e.Capture + "/diagnose"
	d.say("An earlier process died %v ago. %s", e.Ago, e.Summary)
	d.Advice, d.Evidence = "The black box has its last minute.", Evidence{"capture": e.Capture, "link": link}
	d.Command = when(d.target.Server != "", d.target.command(d.target.Server+"/captures/"+e.Capture, "/diagnose", "diagnose FILE", ""))
}

func (d *draft) died(fault rules.Died) {
	logs := d.result.Logs.Lines()
	d.Summary, d.Advice, d.ask = fault.Summary, adviceOnDeath(fault.Death), askRequests
	d.Evidence = Evidence{"death": fault.Death, "logs": logs, "growing": fault.Growing}
	if r := fault.Request; r != nil && !fault.RequestProbable {
		d.Evidence["request"], d.Evidence["route"] = r.ID, r.Route
		if r.TraceID != "" {
			d.Evidence["traceId"] = r.TraceID
		}
	}
	if d.result.Waits.IsMoment { // it has no requests, logs or memory
		d.ask, d.Details = askGoroutines, crashLines(fault.Death, "the dump")
		return
	}
	if fault.Hung {
		d.say("%s", when(fault.Doubt != death.Stalled, "It was hung at the time, so it was probably killed for that."))
		d.Advice = "Mend the hang that the other findings show."
	}
	var memory []string
	for _, g := range fault.Growing {
		memory = append(memory, d.growth(g))
	}
	most := largest(d.result.Largest())
	if fault.OfMemory {
		d.ask = askAllocations
		if memory != nil {
			d.say("%s", memory[0])
		} else if fault.At == nil {
			d.say("No growth of Go's heap was seen, so the memory may be C's or the stacks', or have grown very slowly.%s", most)
		}
	}
	if most != "" && len(d.result.Counters.Readings) > 0 {
		memory = append(memory, fmt.Sprintf("%s was live.%s", words.Size(d.result.Counters.Now().LiveBytes), most))
	}
	crash := crashLines(fault.Death, "crash.txt in the black box's folder")
	moments := slices.Concat(flightLines(fault.Death), logLines(logs), section("Memory:", memory))
	if d.Details = slices.Concat(crash, moments); fault.Kind == rt.CrashSignal { // its text begins with whichever thread took the signal
		d.Details = slices.Concat(moments, crash)
	}
}

func (d *draft) growth(g rules.Growth) string {
	if g.Probable {
		return fmt.Sprintf("Memory allocated in %s probably grew by %s in the last %s; no collection had told that from garbage.", g.At, words.Size(g.Growth), d.span())
	}
	return fmt.Sprintf("Memory allocated in %s grew by %s in the last %s, to %s.", g.At, words.Size(g.Growth), d.span(), words.Size(g.Bytes))
}

func adviceOnDeath(d *death.Death) string {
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
	case death.TimedOut:
		return "Find why that code does not finish. If the tests are only slow, raise go test's -timeout."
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

func crashLines(d *death.Death, whole string) []string {
	const mostLines = 60
	var lines []string
	for line := range strings.Lines(d.Text) {
		lines = append(lines, strings.ReplaceAll(strings.TrimRight(line, "\n"), "\t", "    "))
	}
	if len(lines) > mostLines {
		lines = append(lines[:mostLines], "… format=json has more, and so has "+whole+".")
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

func logLines(logs []death.LogLine) []string {
	var lines []string
	for _, l := range logs {
		parts := []string{l.Time.Format("15:04:05.000"), l.Level, l.Message, l.Attrs}
		if l.Activity != 0 {
			parts = append(parts, fmt.Sprintf("(request %d)", l.Activity))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " "))
	}
	return section("Last logs:", lines)
}
