package main

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/query"
)

// pprofDuration is for how long a server with only net/http/pprof is recorded, unless that is given.
const pprofDuration = "30s"

// collectPprof is collect for a server that has only net/http/pprof.
func (c *client) collectPprof(params url.Values, t destination, o export.Options) error {
	for _, name := range []string{"stopOn", "buffer", "retain", "name"} {
		if params.Has(name) {
			return usagef("%s has only net/http/pprof, and so no session for --%s", c.process.Host, name)
		}
	}
	d, err := watchTime(params, pprofDuration)
	if err != nil {
		return err
	}
	var s selection
	if params.Has("where") {
		if s.where, err = query.ParseCondition(params.Get("where")); err != nil {
			return usagef("--where: %w", err)
		}
	}
	finishing := *c.env
	finishing.stop = c.env.abort // Ctrl-C is for the recording
	out, err := createOutput(&finishing, t.name, t.format)
	if err != nil {
		return err
	}
	defer out.discard()

	stop, stopNow := context.WithCancel(c.env.stop)
	defer stopNow()
	c.env.say("Recording %s for %v. Press %s to stop.", c.describe(), c.watchTime(d), c.env.stopAtEnter(stopNow))
	r, err := c.watchPprof(stop, cmp.Or(strings.Join(params["providers"], ","), pprofProviders), d)
	if err != nil {
		return err
	}
	defer r.close()
	r.env = &finishing
	if !t.format.Profile { // which has them
		for _, note := range r.Notes {
			c.env.say("note: %s", note)
		}
	}
	if err := r.convert(out, s, t, o); err != nil {
		return err
	}
	c.env.wrote(t)
	return nil
}
