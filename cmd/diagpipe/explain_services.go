package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// serviceTarget is one of several files or URLs to explain together.
type serviceTarget struct {
	where     string // for messages; it has no token
	client    *client
	recording *file.Source
	info      event.Info
	err       error
}

// acrossServices records the servers among its targets at once, and explains them all
// together. A target that fails is left out, unless all do.
func (x *explanation) acrossServices(e *env, f *flags, args []string) error {
	targets := make([]serviceTarget, len(args))
	each := func(do func(int, *serviceTarget) error) {
		var wg sync.WaitGroup
		for i := range targets {
			if t := &targets[i]; t.err == nil {
				wg.Go(func() { t.err = do(i, t) })
			}
		}
		wg.Wait()
	}
	// Connecting comes first, so that a slow server does not make the recordings begin apart.
	each(func(i int, t *serviceTarget) error { return t.find(e, args[i]) })
	defer func() {
		for _, t := range targets {
			if t.recording != nil {
				t.recording.Close()
			}
		}
	}()
	seconds := cmp.Or(f.params.Get("seconds"), f.params.Get("duration"), "10")
	params := url.Values{"seconds": {seconds}, "providers": {strings.Join(append([]string{explain.Providers}, f.params["providers"]...), ",")}}
	for _, t := range targets {
		if t.client != nil && t.client.recording == "" {
			e.say("Recording %s (--seconds %s)…", t.where, seconds)
		}
	}
	each(func(_ int, t *serviceTarget) error { return t.load(e, params) })

	var services []explain.Service
	var failures []error
	for i, t := range targets {
		if t.err != nil {
			failures = append(failures, t.err)
		} else if !slices.ContainsFunc(targets[:i], t.duplicates) {
			span, err := x.rangeIn(t.info)
			if err != nil {
				return err
			}
			services = append(services, explain.Service{Name: t.name(services), Source: &explain.Source{Source: t.recording}, Range: span})
		}
	}
	if services == nil {
		return errors.Join(failures...)
	}
	for _, err := range failures {
		e.say("Going on without one target: %v", err)
	}
	report, err := explain.Across(e.abort, services, x.query)
	if err != nil {
		return err
	}
	for _, err := range failures {
		report.Notes = append(report.Notes, fmt.Sprintf("One target is left out, so no call is followed into it: %v.", err))
	}
	return x.print(e, report)
}

func (t *serviceTarget) find(e *env, arg string) (err error) {
	if isFile(arg) {
		t.where = filepath.Base(arg)
		t.recording, err = openRecording(e, arg)
		return err
	}
	if t.client, err = connect(e, arg); err != nil {
		return err
	}
	_, host, _ := strings.Cut(t.client.address.origin, "://")
	t.where = cmp.Or(t.client.address.socket, host) + t.client.recording
	return nil
}

// load records the target, or downloads it, unless it is a file.
func (t *serviceTarget) load(e *env, params url.Values) (err error) {
	if t.client != nil {
		body, err := t.download(e, params)
		if err != nil {
			return fmt.Errorf("%s: %w", t.where, err)
		}
		defer closeQuietly(body)
		if t.recording, err = file.Load(t.where, body); err != nil {
			return err
		}
	}
	t.info, err = t.recording.Describe(e.abort)
	return err
}

func (t *serviceTarget) download(e *env, params url.Values) (io.ReadCloser, error) {
	if t.client.recording == "" {
		return t.client.trace(e.stop, "/trace", params)
	}
	resp, err := t.client.open(e.stop, http.MethodGet, t.client.recording+"/trace", nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// duplicates reports whether two targets recorded one process at the same time, and so hold the same requests.
func (t serviceTarget) duplicates(other serviceTarget) bool {
	a, b := &t.info, &other.info
	return other.err == nil && a.Process.Host == b.Process.Host && a.Process.PID == b.Process.PID && a.Process.Name == b.Process.Name &&
		a.Start <= b.End && b.Start <= a.End
}

func (t serviceTarget) name(taken []explain.Service) string {
	name := fmt.Sprintf("%s (%s)", t.info.Process.Name, t.where)
	if slices.ContainsFunc(taken, func(s explain.Service) bool { return s.Name == name }) {
		return fmt.Sprintf("%s (%s, target %d)", t.info.Process.Name, t.where, len(taken)+1)
	}
	return name
}
