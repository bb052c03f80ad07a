package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/query"
)

var reportCommand = &command{
	name: "report", args: "FILE|URL…", summary: "Print the functions that take the most time",
	details: "It reads a recording, a profile, an execution trace or a goroutine dump; - for standard input;\n" +
		"or the URL of a session or a capture.\n" +
		"Given only a server's URL, it samples that program first. Given several, it adds\n" +
		"them up, and names a host that differs from the rest.",
	examples: []string{
		"trace.nettrace -n 10 --inclusive",
		"trace.nettrace --mode events",
		"localhost:8080 --duration 5s --route /checkout",
		"web-1:8080 web-2:8080 web-3:8080",
	},
	setUp: func(f *flags) func(*env, []string) error {
		o, s, all := f.profileFlags(), f.selectionFlags(), f.allAddressesFlag()
		f.sourceFlag()
		f.param("duration TIME", "how long to sample a server (default: 10s)")
		f.param("seconds N", "another name for --duration")
		return func(e *env, args []string) error {
			if len(args) > 1 { // dotnet-trace's word for this report
				args = slices.DeleteFunc(args, func(arg string) bool { return strings.EqualFold(arg, "topN") })
			}
			if len(args) > 1 || *all {
				return reportSeveral(e, f, args, *all, s, o)
			}
			source, err := oneArg(args, "a recording, or a server's URL")
			if err != nil {
				return err
			}
			t := destination{name: "-"}
			if err := t.chooseFormat("top", o); err != nil {
				return err
			}
			if a, _ := parseAddress(source); !isFile(source) && a.recording == "" {
				return reportLive(e, source, f, s, t, *o)
			}
			if len(f.params) > 0 {
				return usagef("--duration is for sampling a server: to cut a recording, use --last")
			}
			return convert(e, source, *s, false, t, *o)
		}
	},
}

func reportLive(e *env, address string, f *flags, s *selection, t destination, o export.Options) error {
	if s.hasRange() {
		return usagef("--last, --from and --to cut a recording: to sample a server, use --duration")
	}
	c, err := connect(e, address)
	if err != nil {
		return err
	}
	o.Mode = cmp.Or(o.Mode, map[string]string{"heap": "live", "allocs": "alloc", "goroutine": "goroutines", "trace": "wall"}[c.address.profile])
	providers, err := providersFor(&o)
	if err != nil {
		return err
	}
	f.setDefault("providers", providers)
	f.setDefault("duration", "10s")
	return c.collect(s.addTo(f.params), t, o)
}

// providersFor returns what a server must record for a profile.
func providersFor(o *export.Options) (string, error) {
	providers := map[string]string{
		"cpu": "go.cpu:::hz=1000", "wall": "go.wall", "alloc": "go.heap", "live": "go.heap", "goroutines": "go.goroutines",
	}[cmp.Or(o.Mode, "cpu")]
	if providers == "" {
		return "", usagef("--mode events counts the events of a recording: make one with diagpipe collect")
	}
	if o.Route != "" {
		providers += ",@request" // some routes are known only from their requests
	}
	return providers, nil
}

func reportSeveral(e *env, f *flags, args []string, allAddresses bool, s *selection, o *export.Options) error {
	q := &question{flags: f, selection: *s, seconds: "10"}
	ts, err := q.open(e, args, allAddresses)
	if err != nil {
		return err
	}
	defer ts.close()
	providers, err := providersFor(o)
	if err != nil && slices.ContainsFunc(ts, (*target).isLive) {
		return err
	}
	ts.load(e, providers, q.watch)
	hosts := make([]render.Profiled, len(ts))
	ts.each(func(i int, t *target) error {
		span, err := t.span(s)
		if err != nil {
			return err
		}
		r, done, err := t.recording.Read(e.abort, event.ReadOptions{Range: span})
		if err != nil {
			return err
		}
		defer done()
		hosts[i].Profile, err = profile.Read(query.Filter(r, event.Range{}, s.where),
			profile.Options{Mode: o.Mode, Labels: o.Labels, Route: o.Route, Func: o.Func, ShowIdle: o.ShowIdle})
		return err
	})
	if err := ts.failure(e); err != nil {
		return err
	}
	for i, t := range ts {
		hosts[i].Host = t.host()
	}
	return e.printAnswer("text", render.Profiles{Hosts: hosts, Rows: o.Rows, Inclusive: o.Inclusive})
}
