package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// target is one thing that a command was asked about: a server, a recording on a server,
// a file or a folder.
type target struct {
	name    string // unique among the targets; it has no token
	path    string // of a file or a folder, or "-"
	address address

	client    *client    // of a server, once connected
	recording *recording // of a file, or once loaded
	err       error      // why it is left out
}

// targets are asked all at once. One that fails is left out, and the rest go on.
type targets []*target

// maxTargets bounds the connections and the recordings that one command holds.
const maxTargets = 256

func (f *flags) allAddressesFlag() *bool {
	all := new(bool)
	f.add("allAddresses", "ask every address that a URL's host name has", into(all, parse.Bool))
	return all
}

// listTargets reads the arguments, and with allAddresses looks their names up.
func listTargets(e *env, args []string, allAddresses bool) (ts targets, err error) {
	if len(args) == 0 {
		return nil, usagef("missing a server's URL, such as localhost:8080, or a recording")
	}
	for _, arg := range args {
		if isFile(arg) {
			ts = append(ts, &target{name: arg, path: arg})
			continue
		}
		a, err := parseAddress(arg)
		if err != nil {
			return nil, err
		}
		if allAddresses && a.socket == "" && a.pid == 0 {
			ts = append(ts, everyAddress(e, a)...)
		} else {
			ts = append(ts, &target{name: a.label(), address: a})
		}
	}
	if len(ts) > maxTargets {
		return nil, usagef("these are %d targets, and the limit is %d", len(ts), maxTargets)
	}
	ts.nameApart()
	return ts, nil
}

func (ts targets) nameApart() {
	count := map[string]int{}
	for _, t := range ts {
		if count[t.name]++; count[t.name] > 1 {
			t.name += fmt.Sprintf(" #%d", count[t.name])
		}
	}
}

// everyAddress returns a target for each address of a's host. Each keeps the name for the
// Host header and for TLS.
func everyAddress(e *env, a address) (ts targets) {
	origin, _ := url.Parse(a.origin) // parseAddress made it
	ctx, cancel := context.WithTimeout(e.stop, patience)
	defer cancel()
	ips, err := e.lookUp(ctx, "ip", origin.Hostname())
	if len(ips) == 0 {
		return targets{{name: a.label(), address: a, err: fmt.Errorf("%s has no address: %w", origin.Hostname(), cmp.Or(err, errors.New("the list is empty")))}}
	}
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	for _, a.ip = range slices.Compact(ips) {
		ts = append(ts, &target{name: a.label(), address: a})
	}
	return ts
}

// asServers makes every argument a URL, for a command that takes no file.
func asServers(args []string) []string {
	urls := slices.Clone(args)
	for i, arg := range urls {
		if barePort.MatchString(arg) {
			urls[i] = "http://localhost:" + strings.TrimPrefix(arg, ":")
		} else if arg = strings.TrimSpace(arg); isFile(arg) && !strings.Contains(arg, "://") {
			urls[i] = "http://" + arg
		}
	}
	return urls
}

// isLive reports whether the target is a server that has yet to be recorded.
func (t *target) isLive() bool { return t.path == "" && t.address.recording == "" }

// answers reports whether the target is a server that answers questions itself.
func (t *target) answers() bool { return t.client != nil && !t.client.onlyPprof }

// each calls do for all the targets that have not failed, at once, and waits for them.
func (ts targets) each(do func(i int, t *target) error) {
	var wg sync.WaitGroup
	for i, t := range ts {
		if t.err == nil {
			wg.Go(func() { t.err = do(i, t) })
		}
	}
	wg.Wait()
}

// open opens the files and finds the servers. It is a step of its own, so that a slow server
// does not make the recordings begin apart. A server that is named twice is kept once.
func (ts targets) open(e *env) targets {
	ts.each(func(_ int, t *target) (err error) {
		if t.path != "" {
			t.recording, err = openFile(e, t.path)
		} else {
			t.client, err = connectTo(e, t.address)
		}
		return err
	})
	var kept targets
	for _, t := range ts {
		if i := slices.IndexFunc(kept, func(k *target) bool { return k.client.isSame(t.client) }); i >= 0 {
			e.say("%s is the same server as %s, and is asked once.", t.name, kept[i].name)
		} else {
			kept = append(kept, t)
		}
	}
	return kept.withEveryDump()
}

func (ts targets) close() {
	for _, t := range ts {
		if t.recording != nil {
			t.recording.close()
		}
	}
}

// checkFlags refuses flags that none of the targets would heed.
func (ts targets) checkFlags(f *flags, s *selection) error {
	switch {
	case len(f.params) > 0 && !slices.ContainsFunc(ts, (*target).isLive):
		return usagef("--seconds and the like are for watching a server: to cut a recording, use --last")
	case s.hasRange() && !slices.ContainsFunc(ts, func(t *target) bool { return !t.isLive() }):
		return usagef("--last, --from and --to cut a recording: to watch a server, use --seconds")
	}
	return nil
}

// watchTime returns the value of --seconds or --duration.
func watchTime(params url.Values, fallback string) (time.Duration, error) {
	d, err := parse.Duration(cmp.Or(params.Get("seconds"), params.Get("duration"), fallback))
	if err == nil && d <= 0 {
		err = errors.New("it must be more than 0")
	}
	if err != nil {
		return 0, usagef("--seconds: %w", err)
	}
	return d, nil
}

// announce says which servers are about to be watched.
func (ts targets) announce(e *env, d time.Duration) {
	for _, t := range ts {
		if t.err == nil && t.isLive() {
			e.say("Watching %s for %v…", t.client.describeAt(t.name), t.client.watchTime(d))
		}
	}
}

// overtime is how long past its watch a server may take before it is left out.
const overtime = time.Minute

// load gives every target a recording: a server is recorded for d, and a session or a
// capture is downloaded.
func (ts targets) load(e *env, providers string, d time.Duration) {
	ts.announce(e, d)
	ts.each(func(_ int, t *target) (err error) {
		if t.client == nil {
			return nil
		}
		if t.client.onlyPprof {
			t.recording, err = t.client.watchPprof(e.stop, providers, d)
			return err
		}
		var body io.ReadCloser
		if t.isLive() {
			ctx, cancel := context.WithTimeout(e.stop, d+overtime)
			defer cancel()
			body, err = t.client.trace(ctx, "/trace", url.Values{"seconds": {d.String()}, "providers": {providers}})
		} else {
			body, err = t.client.get(e.stop, "/trace", nil)
		}
		if err != nil {
			return err
		}
		t.recording, err = download(e, t.name, body)
		return err
	})
}

// get asks the server, or the recording on it that the URL named.
func (c *client) get(ctx context.Context, route string, params url.Values) (io.ReadCloser, error) {
	resp, err := c.open(ctx, http.MethodGet, c.recording+route, params)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// failure returns an error if no target is left. Otherwise it says which are left out.
func (ts targets) failure(e *env) error {
	if len(ts) == 1 {
		return ts[0].err
	}
	failed := 0
	for _, t := range ts {
		if errors.Is(t.err, context.Canceled) {
			return t.err
		} else if t.err != nil {
			failed++
			e.say("%s is left out: %v", t.name, t.err)
		}
	}
	switch {
	case failed < len(ts):
		return nil
	case errors.As(ts[0].err, new(usageError)):
		return ts[0].err
	}
	return fmt.Errorf("all %d targets failed", len(ts))
}

// host describes the target for an answer about several.
func (t *target) host() render.Host {
	h := render.Host{Name: t.name, Process: t.process()}
	if t.err != nil {
		h.Error = t.err.Error()
	}
	return h
}

func (t *target) process() event.Process {
	switch {
	case t.recording != nil:
		return t.recording.Process
	case t.client != nil:
		return t.client.process
	}
	return event.Process{}
}

// span returns the part of its recording that s selects. A server was recorded for this
// command, so all of that counts.
func (t *target) span(s *selection) (event.Range, error) {
	if t.isLive() {
		return event.Range{}, nil
	}
	return s.rangeUpTo(t.recording.To)
}
