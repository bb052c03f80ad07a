package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
	"github.com/diagpipe/diagpipe/internal/terminal"
	"github.com/diagpipe/diagpipe/internal/words"
)

var sessionsCommand = &command{
	name: "sessions", args: "URL [list | start | show ID | stop ID | delete ID]", summary: "List, start, stop and delete a server's sessions",
	details: "A session that is started here keeps recording after this command ends, and start prints\n" +
		"its URL, which tail, report and convert read. stop keeps the recording; delete frees it.\n" +
		"Given a file or a folder, it lists the recordings there.",
	examples: []string{"localhost:8080", "localhost:8080 start --providers go.http,go.cpu --duration 1h", "localhost:8080 stop ID"},
	setUp: func(f *flags) func(*env, []string) error {
		var format string
		f.add("f,format NAME", "text or json (default: text)", into(&format, oneOf("text", "json")))
		f.sessionFlags("go.runtime,go.cpu,go.http,@request,@call", "10m")
		f.param("idle TIME", "delete the session once it has had no reader for this long")
		return func(e *env, args []string) error {
			verbs := []string{"list", "start", "show", "stop", "delete"}
			verb := ""
			if i := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(verbs, arg) }); i >= 0 {
				verb = args[i]
				args = slices.Delete(args, i, i+1)
			}
			switch {
			case len(args) == 0:
				return usagef("missing the server's URL, such as localhost:8080")
			case len(args) > 1 && verb == "":
				return usageError{parse.Unknown("action", args[1], verbs)}
			case len(args) > 2 || len(args) == 2 && (verb == "list" || verb == "start"):
				return usagef("too many arguments for %s (see diagpipe sessions --help)", verb)
			case len(f.params) > 0 && verb != "start":
				return usagef("--providers, --duration and the like go with start")
			case isFile(args[0]) && isRecorded(args[0]) && !barePort.MatchString(args[0]):
				return listFiles(e, args[0], verb, format)
			}
			c, err := connect(e, args[0])
			if err != nil {
				return err
			}
			if len(args) == 2 {
				c.recording = "/sessions/" + url.PathEscape(path.Base(args[1]))
			}
			return c.sessions(verb, f.params, format == "json")
		}
	},
}

func (c *client) sessions(verb string, params url.Values, asJSON bool) error {
	if verb == "" && c.recording != "" {
		verb = "show"
	}
	method, route := http.MethodGet, c.recording
	switch verb = cmp.Or(verb, "list"); {
	case verb == "list":
		route = "/sessions"
	case verb == "start":
		method, route = http.MethodPost, "/sessions"
	case c.recording == "":
		return usagef("%s needs a session's id, which diagpipe sessions URL lists", verb)
	case verb == "stop":
		method, route = http.MethodPost, route+"/stop"
	case verb == "delete":
		return c.call(c.env.stop, http.MethodDelete, route, nil, nil)
	}
	var reply json.RawMessage
	if err := c.call(c.env.stop, method, route, params, &reply); err != nil {
		return err
	}
	if asJSON {
		return c.env.print(compact(reply) + "\n")
	}
	var answer struct {
		ID       string
		Sessions []map[string]json.RawMessage
	}
	if err := json.Unmarshal(reply, &answer); err != nil {
		return fmt.Errorf("%s%s %w", c.base, route, errForeign)
	}
	var rows [][]string
	switch {
	case verb == "start":
		return c.env.print(c.locate("/sessions/"+url.PathEscape(answer.ID)) + "\n")
	case verb != "list":
		members, _ := parse.Object(reply) // it was just decoded as one
		for _, m := range members {
			rows = append(rows, []string{m.Key, parse.Text(json.RawMessage(compact(m.Value)))})
		}
	case len(answer.Sessions) == 0:
		c.env.say("%s has no sessions.", c.describe())
	default:
		columns := []string{"id", "state", "kind", "offered", "dropped", "evicted", "name", "providers"}
		rows = append(rows, strings.Fields(strings.ToUpper(strings.Join(columns, " "))))
		for _, session := range answer.Sessions {
			var row []string
			for _, column := range columns {
				row = append(row, cmp.Or(parse.Text(session[column]), "-"))
			}
			if filters, err := parse.Providers(row[len(row)-1]); err == nil {
				for i := range filters {
					if filters[i].Level == event.Verbose {
						filters[i].Level = 0 // the default goes without saying
					}
				}
				row[len(row)-1] = parse.FormatProviders(filters)
			}
			rows = append(rows, row)
		}
	}
	return c.env.printTable(rows)
}

func listFiles(e *env, path, verb, format string) error {
	if verb != "" && verb != "list" {
		return usagef("%s needs a server, and %s is a file or a folder, which can only be listed", verb, path)
	}
	var set fileset.Set
	defer set.Close()
	if err := addFiles(e, &set, path); err != nil {
		return err
	}
	if format == "json" {
		return json.NewEncoder(&terminal.Writer{To: e.stdout}).Encode(set.Listing())
	}
	rows := [][]string{{"ID", "PROCESS", "FROM", "LENGTH", "SIZE", "ABOUT"}}
	for _, r := range set.Recordings {
		about := cmp.Or(r.Error, r.When, r.Providers)
		if r.Death != nil {
			about = words.Clip(r.Death.Summary)
		}
		rows = append(rows, []string{
			r.ID, words.Process(r.Process), r.From.Format(time.RFC3339), words.Duration(r.To.Sub(r.From)),
			words.Size(r.Bytes), about,
		})
	}
	return e.printTable(rows)
}

func compact(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Compact(&b, value) // it came from a decoder
	return b.String()
}

func (e *env) printTable(rows [][]string) error {
	w := tabwriter.NewWriter(&terminal.Writer{To: e.stdout}, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = words.Printable(row[i])
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // Flush tells
	}
	return w.Flush()
}
