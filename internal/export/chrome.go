package export

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
)

// The trace-event format knows processes and threads. Here a "process" is a
// group of tracks, and a "thread" is one track in it.
const (
	groupRuntime = iota + 1
	groupActivities
	groupEvents
	groupCPU
	groupWall
	groupAmounts
)

var groupNames = [...]string{
	groupRuntime: "Runtime", groupActivities: "Requests and activities", groupEvents: "Events and logs",
	groupCPU: "CPU samples", groupWall: "Wall-clock samples", groupAmounts: "Sampled amounts",
}

// maxTracks bounds the tracks of one group.
const maxTracks = 256

// chromeWriter streams trace-event JSON, as Perfetto and chrome://tracing read it.
type chromeWriter struct {
	output
	origin   int64 // time 0, in Unix nanoseconds
	showIdle bool
	lines    *lineEncoder
	losses   profile.Losses

	tracks    [len(groupNames)]int // how many each group has
	providers map[string]int       // their tracks in groupEvents
	gcEnd     int64
	activityLanes
	sampleLanes
	amountGraphs
}

func writeChrome(w io.Writer, src event.Reader, o Options) error {
	info := src.Info()
	c := &chromeWriter{output: output{w: w}, origin: info.Start, showIdle: o.ShowIdle, providers: map[string]int{}}
	c.lines, c.heldBytes.Account, c.levels.Account = newLineEncoder(info, o), o.Memory, o.Memory
	c.text(`{"displayTimeUnit":"ms","traceEvents":[` + "\n")
	c.text(`{"ph":"M","name":"process_labels","pid":1,"args":{"labels":`).string(info.Process.Name).text("}}")
	c.addTrack(groupRuntime, "GC")
	if err := c.stream(src, c.add); err != nil {
		return err
	}
	c.flushActivities()
	c.flushSamples()

	info = src.Info()
	notes := append(event.Texts(info.Notes), render.LossNotes(c.losses)...)
	if c.crowdedOut > 0 {
		notes = append(notes, fmt.Sprintf("%d samples are left out, since more than %d stacks overlapped. A profile format shows them all.", c.crowdedOut, maxTracks))
	}
	if c.hiddenIdle {
		notes = append(notes, "Goroutines that were idle throughout are hidden; showIdle=true shows them.")
	}
	o.tell(notes)
	for _, note := range notes {
		c.begin("i", groupEvents, c.providerTrack(event.DiagProvider), note, c.origin).text(`,"s":"t"}`)
	}
	c.text("\n" + `],"otherData":{"process":`).string(info.Process.Name).text(`,"host":`).string(info.Process.Host)
	c.text(`,"start":`).string(time.Unix(0, c.origin).UTC().Format(time.RFC3339Nano)).text(`,"notes":`).stringList(notes)
	return c.text("}}\n").drain()
}

func (c *chromeWriter) add(r *event.Record) {
	s := r.Schema
	if s.Bulk {
		return
	}
	c.origin = cmp.Or(c.origin, r.When())
	c.losses.Add(r)
	switch {
	case r.Ends:
		c.activity(r)
	case s.IsSample() && s.Measure.Unit == event.MeasureCPU.Unit:
		c.sample(r)
	case s.IsSample():
		c.amount(r)
	case s.Role == event.RoleCounters:
		c.counters(r)
	case isCollection(s):
		// The pause is the sum of a cycle's two, drawn where the second ended.
		pause := r.IntField("pause", event.KindDuration)
		start := max(r.When()-pause, c.gcEnd)
		c.gcEnd = max(r.When(), start)
		c.slice(groupRuntime, 1, "GC pause", start, c.gcEnd)
		c.buf = append(c.appendArgs(c.buf, r), '}')
	default:
		name := s.Name
		if s.Role == event.RoleLog {
			name = r.TextField("level") + " " + r.TextField("message")
		}
		c.begin("i", groupEvents, c.providerTrack(s.Provider), name, r.When()).text(`,"s":"t"`)
		c.buf = append(c.appendArgs(c.buf, r), '}')
	}
}

// begin writes a trace event up to its closing brace.
func (c *chromeWriter) begin(phase string, group, track int, name string, at int64) *output {
	_ = c.spill() // the error stays in c.err
	c.text(",\n" + `{"ph":"`).text(phase).text(`","pid":`).int(int64(group)).text(`,"tid":`).int(c.tid(group, track))
	c.text(`,"name":`).string(name).text(`,"ts":`)
	return c.microseconds(max(at, c.origin) - c.origin) // Perfetto drops what is before 0
}

// tid numbers tracks across groups, since a thread belongs to one process.
func (c *chromeWriter) tid(group, track int) int64 { return int64(group*1000 + track) }

func (c *chromeWriter) slice(group, track int, name string, start, end int64) *output {
	c.begin("X", group, track, name, start).text(`,"dur":`)
	return c.microseconds(end - max(start, c.origin))
}

func (c *chromeWriter) microseconds(ns int64) *output {
	ns = max(ns, 0)
	c.buf = append(appendInt(c.buf, ns/1000), '.', '0'+byte(ns/100%10), '0'+byte(ns/10%10), '0'+byte(ns%10))
	return &c.output
}

// addTrack declares a group's next track, and returns its number, from 1.
func (c *chromeWriter) addTrack(group int, name string) int {
	c.tracks[group]++
	track := c.tracks[group]
	if track == 1 {
		c.begin("M", group, track, "process_name", 0).text(`,"args":{"name":`).string(groupNames[group]).text("}}")
	}
	c.begin("M", group, track, "thread_name", 0).text(`,"args":{"name":`).string(name).text("}}")
	return track
}

func (c *chromeWriter) providerTrack(provider string) int {
	if c.providers[provider] == 0 && len(c.providers) >= maxTracks {
		provider = "other providers"
	}
	if c.providers[provider] == 0 {
		c.providers[provider] = c.addTrack(groupEvents, provider)
	}
	return c.providers[provider]
}

// appendArgs gives an event its whole line of NDJSON as arguments, so that the
// viewer shows everything that was recorded.
func (c *chromeWriter) appendArgs(b []byte, r *event.Record) []byte {
	b = c.lines.append(append(b, `,"args":`...), r)
	return b[:len(b)-1]
}

// counters draws each number as a graph of its own.
func (c *chromeWriter) counters(r *event.Record) {
	// The first record covers no interval, so its rates are 0 without being true.
	first := r.IntField("interval", event.KindDuration) == 0
	graph := func(name string, value any) {
		var v float64
		switch value := value.(type) {
		case int64:
			if value == -1 { // this system cannot tell
				return
			}
			v = float64(value)
		case float64:
			v = value
		case time.Duration:
			name, v = name+" (ms)", float64(value)/1e6
		default:
			return
		}
		if v-v == 0 && (v != 0 || !first) { // finite
			c.begin("C", groupRuntime, 1, name, r.When()).text(`,"args":{"value":`)
			c.buf = append(appendFloat(c.buf, v, 64), "}}"...)
		}
	}
	d := event.NewDecoder(r.Payload)
	for i := range r.Schema.Fields {
		f := &r.Schema.Fields[i]
		value := d.Value(&f.Type)
		if f.Name != "interval" {
			graph(f.Name, value)
		}
		gauges, _ := value.([]any)
		for _, g := range gauges {
			if g, ok := g.(map[string]any); ok {
				graph(fmt.Sprint(g["provider"], "/", g["name"]), g["value"])
			}
		}
	}
}

// isCollection reports whether records of a schema end a garbage collection.
func isCollection(s *event.Schema) bool {
	pause := func(f event.Field) bool { return f.Name == "pause" && f.Kind == event.KindDuration }
	return s.Name == "GC" && slices.ContainsFunc(s.Fields, pause)
}

func activityName(r *event.Record) string {
	return cmp.Or(strings.TrimSpace(r.Work().Name()), r.Schema.Provider+"/"+r.Schema.Name)
}
