package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/format/export"
)

var reportCommand = &command{
	name: "report", args: "FILE|URL", summary: "Print the functions that take the most time",
	details: "It reads a .nettrace file, - for standard input, or the URL of a session or a capture.\n" +
		"Given only a server's URL, it samples that program first.",
	examples: []string{
		"trace.nettrace -n 10 --inclusive",
		"trace.nettrace --mode events",
		"localhost:8080 --duration 5s --route /checkout",
	},
	setUp: func(f *flags) func(*env, []string) error {
		o, s := f.profileFlags(), f.selectionFlags()
		f.param("duration TIME", "how long to sample a server (default: 10s)")
		f.param("seconds N", "another name for --duration")
		return func(e *env, args []string) error {
			if len(args) > 1 { // dotnet-trace's word for this report
				args = slices.DeleteFunc(args, func(arg string) bool { return strings.EqualFold(arg, "topN") })
			}
			source, err := oneArg(args, "a recording, or a server's URL")
			if err != nil {
				return err
			}
			t := target{name: "-"}
			if err := t.chooseFormat("top", o); err != nil {
				return err
			}
			if a, _ := parseAddress(source); !isFile(source) && a.recording == "" {
				return reportLive(e, source, f, s, t, *o)
			}
			if len(f.params) > 0 {
				return usagef("--duration is for sampling a server: to cut a recording, use --last")
			}
			in, err := openInput(e, source, *s, false)
			if err != nil {
				return err
			}
			defer closeQuietly(in.body)
			return convert(e, in, t, *o)
		}
	},
}

func reportLive(e *env, address string, f *flags, s *selection, t target, o export.Options) error {
	if s.hasRange() {
		return usagef("--last, --from and --to cut a recording: to sample a server, use --duration")
	}
	c, err := connect(e, address)
	if err != nil {
		return err
	}
	providers := map[string]string{"cpu": "go.cpu:::hz=1000", "wall": "go.wall", "alloc": "go.heap", "live": "go.heap"}[cmp.Or(o.Mode, "cpu")]
	if providers == "" {
		return usagef("--mode events counts the events of a recording: make one with diagpipe collect")
	}
	if o.Route != "" {
		providers += ",go.http" // some routes are known only from their requests
	}
	f.setDefault("providers", providers)
	f.setDefault("duration", "10s")
	return c.collect(s.addTo(f.params), t, o)
}
