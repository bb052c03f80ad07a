package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/terminal"
	"github.com/diagpipe/diagpipe/internal/words"
)

var tailCommand = &command{
	name: "tail", args: "URL|FILE", summary: "Print events as they happen",
	details: "Given a server, it starts a session that ends with this command. Given the URL of a\n" +
		"session, it follows that one and leaves it running. It also prints a .nettrace file.",
	examples: []string{
		"localhost:8080",
		"localhost:8080 --providers go.log::debug",
		"localhost:8080 --where 'go.http/Request duration > 500ms'",
		"localhost:8080/debug/diag/sessions/ID --last 1m --format ndjson",
	},
	setUp: func(f *flags) func(*env, []string) error {
		f.sessionFlags("the program's own, requests and logs", "forever")
		s := f.selectionFlags()
		var p eventPrinter
		f.add("f,format NAME", "text or ndjson (default: text)", into(&p.format, oneOf("text", "ndjson")))
		f.add("stacks", "print each event's stack beneath it", into(&p.stacks, parse.Bool))
		return func(e *env, args []string) error {
			source, err := oneArg(args, "the server's URL, such as localhost:8080")
			if err != nil {
				return err
			}
			if a, _ := parseAddress(source); (isFile(source) || a.recording != "") && len(f.params) > 0 {
				return usagef("--providers, --duration and the like start a session, and this one is recorded already: use --where or --last")
			}
			p.colour = canRedraw(e.stdout) && os.Getenv("NO_COLOR") == ""
			if isFile(source) {
				return tailFile(e, source, *s, p)
			}
			c, err := connect(e, source)
			if err != nil {
				return err
			}
			body, err := c.openEvents(f, s)
			if err != nil {
				return err
			}
			defer closeQuietly(body)
			return readLines(e, body, c.recording == "", p.print)
		}
	},
}

func (c *client) openEvents(f *flags, s *selection) (io.ReadCloser, error) {
	if c.recording != "" {
		resp, err := c.open(c.env.stop, http.MethodGet, c.recording+"/events", s.addTo(url.Values{}))
		if err != nil {
			return nil, err
		}
		return resp.Body, nil
	}
	if s.hasRange() {
		return nil, usagef("a new session has no past for --last, --from or --to: add /sessions/ID to the URL to read one that does")
	}
	if !f.params.Has("providers") {
		providers, err := c.defaultProviders(s)
		if err != nil {
			return nil, err
		}
		f.params.Set("providers", providers)
	}
	f.setDefault("duration", "forever")
	f.params.Set("format", "ndjson")
	body, err := c.trace(c.env.stop, "/trace", s.addTo(f.params))
	if err == nil && isTerminal(c.env.stderr) {
		c.env.say("Following %s of %s. Press Ctrl-C to stop.", strings.Join(f.params["providers"], ","), c.describe())
	}
	return body, err
}

// defaultProviders chooses those that the condition is about, or else those whose
// events a person can read as they go by.
func (c *client) defaultProviders(s *selection) (string, error) {
	var list struct {
		Providers []struct {
			Name    string
			Builtin bool
			Events  []struct {
				Name string
				Role event.Role
			}
		}
	}
	if err := c.call(c.env.stop, http.MethodGet, "/providers", nil, &list); err != nil {
		return "", err
	}
	var asked []string
	readable := []string{"@request", "@call", "@log::info"}
	for _, p := range list.Providers {
		if !p.Builtin && p.Name != event.DiagProvider {
			readable = append(readable, p.Name)
		}
		for _, e := range p.Events {
			if s.where != nil && s.where.Applies(&event.Schema{Provider: p.Name, Name: e.Name, Role: e.Role}) {
				asked = append(asked, p.Name)
				break
			}
		}
	}
	return cmp.Or(strings.Join(asked, ","), strings.Join(readable, ",")), nil
}

func tailFile(e *env, name string, s selection, p eventPrinter) error {
	r, err := openRecording(e, name, s)
	if err != nil {
		return err
	}
	defer r.close()
	ndjson, _ := export.Lookup("ndjson")
	return r.export(lineWriter{e, p.print}, ndjson, export.Options{}, s, nil)
}

// printFunc appends what is shown for one line of NDJSON.
type printFunc func(out, line []byte) ([]byte, error)

// lineWriter prints chunks of whole lines.
type lineWriter struct {
	env   *env
	print printFunc
}

func (w lineWriter) Write(lines []byte) (_ int, err error) {
	var out []byte
	for line := range bytes.Lines(terminal.Escape(lines)) {
		if out, err = w.print(out, line); err != nil {
			return 0, fmt.Errorf("the server sent a line that is not an event: %w", err)
		}
	}
	_, err = w.env.stdout.Write(out)
	return len(lines), err
}

// readLines prints a stream until it ends. With wantEnd, it must end with an End record.
func readLines(e *env, body io.Reader, wantEnd bool, print printFunc) error {
	const maxLine = 16 << 20
	scanner := bufio.NewScanner(body)
	scanner.Buffer(make([]byte, 256<<10), maxLine)
	// All the whole lines that have arrived are one token, and so one write.
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		if n := bytes.LastIndexByte(data, '\n') + 1; n > 0 {
			return n, data[:n], nil
		}
		return 0, nil, nil
	})
	ended := false
	for scanner.Scan() {
		lines := scanner.Bytes()
		if _, err := (lineWriter{e, print}).Write(lines); err != nil {
			return err
		}
		last := lines[bytes.LastIndexByte(lines[:len(lines)-1], '\n')+1:]
		ended = bytes.Contains(last, []byte(`"provider":"diag","event":"End"`))
	}
	if !ended && e.stop.Err() == nil && (wantEnd || scanner.Err() != nil) {
		return errors.New("the connection was lost before the session ended")
	}
	return nil
}

// eventLine is a line of a stream.
type eventLine struct {
	Time                   time.Time
	Provider, Event, Level string
	Fields, Labels         json.RawMessage
	Activity, Parent       uint64
	DurationNs             *time.Duration
	Error                  json.RawMessage
	Cut                    bool
	Stack                  []event.Frame
}

type eventPrinter struct {
	format         string
	stacks, colour bool
}

var levelStyles = map[string]struct{ name, colour string }{
	"critical": {"CRIT", "1;31"}, "error": {"ERROR", "31"}, "warning": {"WARN", "33"},
	"informational": {"INFO", "32"}, "verbose": {"DEBUG", "2"}, "": {"-", "35"},
}

func (p eventPrinter) print(out, line []byte) ([]byte, error) {
	if p.format == "ndjson" {
		return append(out, line...), nil
	}
	var l eventLine
	if err := json.Unmarshal(line, &l); err != nil {
		return nil, err
	}
	paint := func(colour, text string) string {
		if !p.colour {
			return text
		}
		return "\x1b[" + colour + "m" + text + "\x1b[m"
	}
	level := levelStyles[l.Level]
	out = fmt.Appendf(out, "%s %s %s", paint("2", l.Time.Local().Format("15:04:05.000")),
		paint(level.colour, fmt.Sprintf("%-5s", level.name)), paint("1", words.Printable(l.Provider+"/"+l.Event)))
	pair := func(key, value string) {
		out = fmt.Appendf(out, " %s%s", paint("2", words.Printable(key)+"="), words.Printable(value))
	}
	if l.DurationNs != nil {
		pair("duration", words.Duration(*l.DurationNs))
	}
	for _, object := range []json.RawMessage{l.Fields, l.Labels} {
		members, _ := parse.Object(object) // labels may be absent
		for _, m := range members {
			// Built-in events have many fields that are usually empty, and a log's level is shown already.
			empty := string(m.Value) == `""` || string(m.Value) == "{}"
			if !strings.HasPrefix(l.Provider, "go.") || !empty && m.Key != "level" {
				pair(m.Key, bare(m.Value))
			}
		}
	}
	if l.Error != nil {
		pair("error", bare(l.Error))
	}
	if l.Activity != 0 {
		pair("activity", strconv.FormatUint(l.Activity, 10))
	}
	if l.Parent != 0 {
		pair("parent", strconv.FormatUint(l.Parent, 10))
	}
	if l.Cut {
		pair("cut", "true")
	}
	out = append(out, '\n')
	for i := 0; p.stacks && i < len(l.Stack); i++ {
		f := l.Stack[i]
		out = fmt.Appendf(out, "    %s %s\n", words.Printable(f.Func), paint("2", words.Printable(f.File)+":"+strconv.Itoa(f.Line)))
	}
	return out, nil
}

// bare returns a JSON value, without its quotes if it is one plain word.
func bare(value json.RawMessage) string {
	if len(value) > 2 && value[0] == '"' && !bytes.ContainsAny(value, ` \=`) {
		value = value[1 : len(value)-1]
	}
	return string(value)
}
