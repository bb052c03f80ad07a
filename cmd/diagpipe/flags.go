package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/query"
)

// flags parses a command's flags. Unlike the flag package it takes them among the
// arguments, and takes --stop-on and --stopon for --stopOn.
type flags struct {
	list []flag
	// params holds the flags that go to the server, under their own names.
	params url.Values
	source string // the folder of a dump's source
}

type flag struct {
	name, short string
	value       string // its name in help; "" for a switch
	summary     string
	set         func(string) error
}

var errHelp = errors.New("help was asked for")

// add declares a flag. Its spec is as in "o,output FILE", or "showIdle" for a switch.
func (f *flags) add(spec, summary string, set func(string) error) {
	name, value, _ := strings.Cut(spec, " ")
	short, long, ok := strings.Cut(name, ",")
	if !ok {
		short, long = "", name
	}
	f.list = append(f.list, flag{long, short, value, summary, set})
}

// into returns a setter that parses into *p.
func into[T any](p *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*p, err = parse(s)
		return err
	}
}

func asText(s string) (string, error) { return s, nil }

func oneOf(choices ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(s, choice) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("use one of %s, not %q", strings.Join(choices, ", "), s)
	}
}

// param declares a flag that the server reads as the parameter of the same name.
func (f *flags) param(spec, summary string) {
	name, _, _ := strings.Cut(spec, " ")
	if f.params == nil {
		f.params = url.Values{}
	}
	f.add(spec, summary, func(s string) error {
		f.params.Add(name, s)
		return nil
	})
}

// setDefault sets a parameter that no flag did.
func (f *flags) setDefault(name, value string) {
	if !f.params.Has(name) {
		f.params.Set(name, value)
	}
}

func (f *flags) parse(args []string) (rest []string, err error) {
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		if arg == "--" {
			return append(rest, args...), nil
		}
		if arg == "-" || !strings.HasPrefix(arg, "-") {
			rest = append(rest, arg)
			continue
		}
		typed, value, hasValue := strings.Cut(arg, "=")
		name := plain(typed)
		if name == "h" || name == "help" || name == "?" {
			return nil, errHelp
		}
		var found *flag
		var known []string
		for i, fl := range f.list {
			known = append(known, "--"+fl.name)
			if name == plain(fl.name) || name == fl.short && name != "" {
				found = &f.list[i]
			}
		}
		switch {
		case found == nil && name == "token":
			return nil, errors.New("put the token in DIAG_TOKEN, where other users cannot see it")
		case found == nil:
			return nil, parse.Unknown("flag", typed, known)
		case hasValue:
		case found.value == "":
			value = "true"
		case len(args) == 0 || strings.HasPrefix(args[0], "--"):
			return nil, fmt.Errorf("%s needs a value: %s", typed, found.value)
		default:
			value, args = args[0], args[1:]
		}
		if err := found.set(value); err != nil {
			return nil, fmt.Errorf("%s: %w", typed, err)
		}
	}
	return rest, nil
}

func (f *flags) help() string {
	var b strings.Builder
	for _, fl := range f.list {
		usage := "--" + fl.name + " " + fl.value
		if fl.short != "" {
			usage = "-" + fl.short + ", " + usage
		}
		fmt.Fprintf(&b, "  %-20s %s\n", usage, fl.summary)
	}
	return b.String()
}

// sessionFlags declares what starts a session, given the words for its defaults.
func (f *flags) sessionFlags(providers, duration string) {
	f.param("providers LIST", "Name[:keywords[:level[:k=v;k=v]]],… (default: "+providers+")")
	f.param("duration TIME", "30s, 5m, hh:mm:ss or forever (default: "+duration+")")
	f.param("seconds N", "another name for --duration")
	f.param("stopOn COND", "end at the first event that meets a condition")
	f.param("buffer SIZE", "the server's room for events not yet collected")
	f.param("retain SIZE", "the server's room for events not yet read")
	f.param("name TEXT", "a label for the session")
}

// selection is the part of a recording that a command looks at.
type selection struct {
	where          *query.Condition
	last, from, to string
}

func (f *flags) selectionFlags() *selection {
	var s selection
	f.add("where COND", "keep the events that meet a condition, as in 'go.http/Request status >= 500'", into(&s.where, query.ParseCondition))
	f.rangeFlags(&s)
	return &s
}

func (f *flags) rangeFlags(s *selection) {
	f.add("last TIME", "keep only the end of the recording", into(&s.last, asText))
	f.add("from WHEN", "start at a time (RFC 3339 or Unix), or at an offset from the end such as -30s", into(&s.from, asText))
	f.add("to WHEN", "end there", into(&s.to, asText))
}

func (s *selection) hasRange() bool { return s.last+s.from+s.to != "" }

// rangeUpTo works the range out for a recording that reaches to end.
func (s *selection) rangeUpTo(end time.Time) (event.Range, error) {
	span, err := parse.Range(s.last, s.from, s.to, end)
	if err != nil {
		return span, usageError{err}
	}
	return span, nil
}

// addTo sets the parameters that ask a server for this selection.
func (s *selection) addTo(params url.Values) url.Values {
	for name, value := range map[string]string{"last": s.last, "from": s.from, "to": s.to} {
		if value != "" {
			params.Set(name, value)
		}
	}
	if s.where != nil {
		params.Set("where", s.where.String())
	}
	return params
}

func (f *flags) profileFlags() *export.Options {
	var o export.Options
	f.add("mode MODE", "cpu, wall, alloc, live or events (default: the first that the recording has)", into(&o.Mode, oneOf(export.Modes()...)))
	f.add("route ROUTE", "keep the samples of the requests with this route or path", into(&o.Route, asText))
	f.add("func TEXT", "keep the stacks with a function that holds this text or regular expression", into(&o.Func, asText))
	f.add("label KEY=VALUE", "keep the samples with this pprof label; may be repeated", func(s string) error {
		key, value, ok := strings.Cut(s, "=")
		if !ok || key == "" {
			return fmt.Errorf("write KEY=VALUE, not %q", s)
		}
		o.Labels = append(o.Labels, event.Label{Key: key, Value: value})
		return nil
	})
	f.add("showIdle", "keep the goroutines that only waited in a wall profile", into(&o.ShowIdle, parse.Bool))
	f.add("inclusive", "sort the table by time with callees", into(&o.Inclusive, parse.Bool))
	f.add("n,rows N", "the length of the table; 0 is all (default: 30)", into(&o.Rows, rowCount))
	return &o
}

// rowCount reads the length of a table, and returns -1 for all of it.
func rowCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("write a whole number, not %q", s)
	}
	return cmp.Or(n, -1), nil
}
