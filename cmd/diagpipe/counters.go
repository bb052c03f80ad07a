package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/words"
)

var countersCommand = &command{
	name: "counters", args: "URL|FILE", summary: "Watch CPU, memory, GC, goroutines, requests and gauges",
	details: "A terminal gets a live screen; anything else gets a line for each interval.\n" +
		"Given a recording, it prints the readings in that.",
	examples: []string{"localhost:8080", "localhost:8080 --interval 5s --duration 10m --format csv > counters.csv", "trace.nettrace --last 1m"},
	setUp: func(f *flags) func(*env, []string) error {
		var interval time.Duration
		var s selection
		var p counterPrinter
		f.add("interval TIME", "time between readings (default: 1s)", into(&interval, parse.Duration))
		f.param("duration TIME", "how long to watch (default: forever)")
		f.param("seconds N", "another name for --duration")
		f.add("f,format NAME", "screen, text, csv or ndjson", into(&p.format, oneOf("screen", "text", "csv", "ndjson")))
		f.rangeFlags(&s)
		return func(e *env, args []string) error {
			address, err := oneArg(args, "the server's URL, such as localhost:8080, or a recording")
			if err != nil {
				return err
			}
			switch recorded := isRecorded(address); {
			case recorded && (len(f.params) > 0 || interval != 0 || p.format == "screen"):
				return usagef("--interval, --duration and --format screen are for watching a server: to cut a recording, use --last")
			case recorded:
				return printRecordedCounters(e, address, s, &p)
			case s.hasRange():
				return usagef("--last, --from and --to cut a recording: to watch a server, use --duration")
			}
			c, err := connect(e, address)
			if err != nil {
				return err
			}
			f.setDefault("duration", "forever")
			f.params.Set("providers", fmt.Sprintf("go.runtime:::interval=%v", cmp.Or(interval, time.Second)))
			f.params.Set("where", countersEvent)
			f.params.Set("format", "ndjson")
			f.params.Set("name", "diagpipe counters")
			body, err := c.trace(e.stop, "/trace", f.params)
			if err != nil {
				return err
			}
			defer closeQuietly(body)
			p.title = words.Printable(c.describe())
			if p.format == "" && canRedraw(e.stdout) {
				p.format = "screen"
			}
			if p.format == "screen" {
				_, _ = io.WriteString(e.stdout, enterScreen)
				// The last reading stays on the terminal, with the commands before it.
				defer func() { _, _ = io.WriteString(e.stdout, leaveScreen+strings.Join(p.frame, "\n")+"\n") }()
			}
			return readLines(e, body, true, p.print)
		}
	},
}

// countersEvent is the event whose fields this command lays out.
const countersEvent = "go.runtime/Counters"

func printRecordedCounters(e *env, name string, s selection, p *counterPrinter) error {
	r, err := openRecording(e, name, s)
	if err != nil {
		return err
	}
	defer r.close()
	counters, _ := query.ParseCondition(countersEvent) // a constant
	ndjson, _ := export.Lookup("ndjson")
	found := false
	print := func(out, line []byte) ([]byte, error) {
		found = found || bytes.Contains(line, []byte(`"event":"Counters"`))
		return p.print(out, line)
	}
	if r.Process.Name != "" {
		e.say("The counters of %s:", words.Process(r.Process))
	}
	err = r.export(lineWriter{e, print}, ndjson, export.Options{}, s, counters)
	if err == nil && !found {
		return fmt.Errorf("%s has no counters in this range; they are recorded by the provider go.runtime", r.File)
	}
	return err
}

// The alternate screen, with no cursor and no wrapping of long lines.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// counterScreen is the screen's two columns. A {field:unit} stands for a value;
// a unit that ends in * is of a rate, which the first reading does not have yet.
var counterScreen = [2][]string{{
	"Process",
	"  CPU\t{cpu:number*} of {cpuLimit:number} cores",
	"  Throttled\t{throttled:time*}",
	"  Resident\t{rssBytes:bytes}",
	"  Threads\t{threads:number}",
	"  Descriptors\t{fds:number} of {fdLimit:number}",
	"Scheduler",
	"  Goroutines\t{goroutines:number}",
	"  Runnable\t{runnable:number}",
	"  Wait p50, p99\t{schedLatencyP50:time*}, {schedLatencyP99:time*}",
	"  Mutex wait\t{mutexWait:time*}",
	"HTTP",
	"  Requests\t{requestRate:number*}/s, {inFlight:number} in flight",
	"  Errors\t{errorRate:number*}/s",
	"  Time p50, p99\t{latencyP50:time*}, {latencyP99:time*}",
}, {
	"Memory",
	"  Heap\t{heapBytes:bytes}",
	"  Live at last GC\t{heapLiveBytes:bytes}",
	"  Next GC at\t{heapGoalBytes:bytes}",
	"  Stacks\t{stackBytes:bytes}",
	"  Runtime in all\t{runtimeBytes:bytes}",
	"Garbage collector",
	"  Allocating\t{allocRate:bytes*}/s",
	"  Objects\t{allocObjectRate:number*}/s",
	"  Cycles\t{gcRate:number*}/s, {gcCycles:number} in all",
	"  CPU\t{gcCPU:number*} cores",
	"  Paused\t{gcPause:time*}",
	"  Longest pause\t{gcPauseMax:time*}",
}}

var counterColumns = [][2]string{
	{"cpu", "{cpu:number*}"}, {"rss", "{rssBytes:bytes}"}, {"heap", "{heapBytes:bytes}"}, {"alloc/s", "{allocRate:bytes*}"},
	{"gc/s", "{gcRate:number*}"}, {"gc pause", "{gcPause:time*}"}, {"goroutines", "{goroutines:number}"},
	{"sched p99", "{schedLatencyP99:time*}"}, {"req/s", "{requestRate:number*}"}, {"err/s", "{errorRate:number*}"}, {"req p99", "{latencyP99:time*}"},
}

var placeholder = regexp.MustCompile(`\{(\w+):(\w+)(\*?)\}`)

// reading is one Counters event.
type reading struct {
	time   time.Time
	fields []parse.Member
	Gauges []gauge
}

type gauge struct {
	Provider, Name, Unit, Error string
	Value                       json.RawMessage // NaN comes as a string
}

func (g gauge) String() string {
	if g.Error != "" {
		return g.Error
	}
	v, _ := strconv.ParseFloat(parse.Text(g.Value), 64)
	return strings.TrimSpace(formatNumber(v) + " " + g.Unit)
}

// number returns a field, or -1, which is also what the server sends when it cannot tell.
func (r *reading) number(name string) float64 {
	for _, m := range r.fields {
		if m.Key == name {
			v, _ := strconv.ParseFloat(string(m.Value), 64)
			return v
		}
	}
	return -1
}

func (r *reading) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		m := placeholder.FindStringSubmatch(found)
		switch v := r.number(m[1]); {
		case v < 0 || m[3] == "*" && r.number("interval") == 0:
			return "-"
		case m[2] == "bytes":
			return formatBytes(v)
		case m[2] == "time":
			return words.Duration(time.Duration(v))
		default:
			return formatNumber(v)
		}
	})
}

func formatNumber(v float64) string {
	if v >= 100 && v < 1e15 || v <= -100 && v > -1e15 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

type counterPrinter struct {
	format, title string
	started       bool
	frame         []string // the screen's lines
}

func (p *counterPrinter) print(out, line []byte) ([]byte, error) {
	if p.format == "ndjson" {
		return append(out, line...), nil
	}
	var l eventLine
	if err := json.Unmarshal(line, &l); err != nil || l.Event != "Counters" {
		return out, err
	}
	r := &reading{time: l.Time.Local()}
	var err error
	if r.fields, err = parse.Object(l.Fields); err == nil {
		err = json.Unmarshal(l.Fields, r)
	}
	if err != nil {
		return nil, err
	}
	defer func() { p.started = true }()
	switch p.format {
	case "screen":
		return p.screen(out, r), nil
	case "csv":
		return p.csv(out, r)
	}
	return p.text(out, r), nil
}

func (p *counterPrinter) screen(out []byte, r *reading) []byte {
	p.frame = []string{p.title + "  " + r.time.Format(time.TimeOnly), ""}
	for i := range counterScreen[0] {
		var line string
		for _, column := range counterScreen {
			if i < len(column) {
				name, value, _ := strings.Cut(r.fill(column[i]), "\t")
				line += fmt.Sprintf("%-18s %-22s ", name, value)
			}
		}
		p.frame = append(p.frame, strings.TrimRight(line, " "))
	}
	for i, g := range r.Gauges {
		if i == 0 {
			p.frame = append(p.frame, "Gauges")
		}
		p.frame = append(p.frame, words.Printable(fmt.Sprintf("  %-39s %v", g.Provider+"/"+g.Name, g)))
	}
	// Moving to the next line, unlike a newline, does not scroll a short terminal.
	out = append(out, "\x1b[H"...)
	for _, line := range p.frame {
		out = fmt.Appendf(out, "%s\x1b[K\x1b[E", line)
	}
	return append(out, "\x1b[J"...)
}

func (p *counterPrinter) text(out []byte, r *reading) []byte {
	header, line := "time    ", r.time.Format(time.TimeOnly)
	for _, column := range counterColumns {
		header += fmt.Sprintf(" %10s", column[0])
		line += fmt.Sprintf(" %10s", r.fill(column[1]))
	}
	for _, g := range r.Gauges {
		line += words.Printable(fmt.Sprintf("  %s=%v", g.Name, g))
	}
	if !p.started {
		out = fmt.Appendln(out, header)
	}
	return fmt.Appendln(out, line)
}

// csv writes a row for each value, since gauges come and go.
func (p *counterPrinter) csv(out []byte, r *reading) ([]byte, error) {
	var rows [][]string
	if !p.started {
		rows = append(rows, []string{"time", "provider", "name", "value"})
	}
	// A spreadsheet would run a cell that begins like a formula.
	cell := func(s string) string {
		if s = words.Printable(s); strings.ContainsAny(cmp.Or(s, " ")[:1], "=+-@") {
			return "'" + s
		}
		return s
	}
	at := r.time.UTC().Format(time.RFC3339Nano)
	for _, m := range r.fields {
		// The first reading covers no interval, so its rates are not true.
		if m.Key != "gauges" && r.number("interval") != 0 {
			rows = append(rows, []string{at, "go.runtime", cell(m.Key), words.Printable(parse.Text(m.Value))})
		}
	}
	for _, g := range r.Gauges {
		rows = append(rows, []string{at, cell(g.Provider), cell(g.Name), words.Printable(parse.Text(g.Value))})
	}
	b := bytes.NewBuffer(out)
	err := csv.NewWriter(b).WriteAll(rows)
	return b.Bytes(), err
}
