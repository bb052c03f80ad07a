package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

var collectCommand = &command{
	name: "collect", args: "URL…", summary: "Record a running program to a file",
	details: "It ends after --duration, or at Enter or Ctrl-C, and leaves a whole file either way.\n" +
		"A server with only net/http/pprof gives its trace and profiles, for " + pprofDuration + " by default.\n" +
		"Several servers are recorded at once, each to a file with its address in the name.\n" + formatsHelp(),
	examples: []string{
		"localhost:8080 --duration 30s",
		"localhost:8080 --providers 'Shop,go.cpu:::hz=1000' -o shop.nettrace",
		"localhost:8080 --stopOn 'go.http/Request duration > 500ms'",
		"localhost:8080 --providers go.wall --duration 10s -o wall.html",
		"shop.internal:8080 --allAddresses --duration 30s -o incident/",
	},
	setUp: func(f *flags) func(*env, []string) error {
		f.sessionFlags("go.runtime,go.cpu,go.http,@request,@call", "10m")
		f.param("where COND", "keep only the events that meet a condition")
		t, o, all := f.destinationFlags("PROGRAM_DATE_TIME.nettrace"), f.profileFlags(), f.allAddressesFlag()
		return func(e *env, args []string) error {
			if len(args) == 0 {
				return usagef("missing the server's URL, such as localhost:8080")
			}
			if err := t.chooseFormat("nettrace", o); err != nil {
				return err
			}
			ts, err := listTargets(e, asServers(args), *all)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(ts, func(t *target) bool { return !t.isLive() }) {
				return usagef("collect starts a session of its own: to save this recording, use diagpipe convert URL -o FILE")
			}
			if o.Mode == "wall" {
				f.setDefault("providers", "go.runtime,go.wall,@request,@call")
			}
			if ts = ts.open(e); len(args) > 1 || *all {
				return collectSeveral(e, ts, f.params, *t, *o)
			}
			if err := ts.failure(e); err != nil {
				return err
			}
			t.name = cmp.Or(t.name, defaultName(fileStem(ts[0].process().Name), t.format))
			return ts[0].client.collect(f.params, *t, *o)
		}
	},
}

func defaultName(stem string, format *export.Format) string {
	return stem + time.Now().Format("_20060102_150405") + format.Extension
}

// fileStem makes a name that the server chose safe to create.
func fileStem(name string) string {
	return cmp.Or(strings.Trim(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			return r
		}
		return '_'
	}, name), "-_"), "trace")
}

// collect saves the recording as it arrives, and only then converts it. So what
// was recorded survives a failed conversion, and even this process being killed.
func (c *client) collect(params url.Values, t destination, o export.Options) error {
	if c.onlyPprof {
		return c.collectPprof(params, t, o)
	}
	if !params.Has("duration") {
		params = maps.Clone(params)
		params.Set("duration", "10m")
	}
	e := c.env
	out, err := createOutput(e, t.name, t.format)
	if err != nil {
		return err
	}
	raw, keep := out, false
	if out.path == "" && t.format.Name != "nettrace" {
		defer out.discard()
		spool, err := os.CreateTemp("", "diagpipe.*.partial")
		if err != nil {
			return err
		}
		raw = &output{Writer: spool, name: spool.Name(), file: spool, path: spool.Name()}
	}
	defer func() {
		if !keep {
			raw.discard()
		}
	}()

	p := &progress{env: e}
	whole, err := c.record(params, raw, p)
	switch {
	case err == nil && (raw.path == "" || whole && t.format.Name == "nettrace"):
		err = raw.commit()
	case err == nil && !whole && p.events.Load() == 0:
		err = errors.New("the stream ended before its first event, so nothing was saved")
	case err == nil:
		err = convertSaved(e, raw.file.Name(), t, o)
	}
	if keep = err != nil && raw.path != "" && p.events.Load() > 0; keep {
		closeQuietly(raw.file)
		return fmt.Errorf("%w; what was recorded is in %s, which diagpipe convert reads", err, raw.file.Name())
	}
	if err != nil {
		return err
	}
	e.wrote(t)
	if !whole && e.stop.Err() == nil {
		return errors.New("the connection was lost before the session ended; what had arrived is saved")
	}
	return nil
}

func convertSaved(e *env, name string, t destination, o export.Options) error {
	finishing := *e
	finishing.stop = context.Background() // Ctrl-C was for the recording
	return convert(&finishing, name, selection{}, false, t, o)
}

// record copies a session to w, and reports whether it came to its proper end.
func (c *client) record(params url.Values, w io.Writer, p *progress) (whole bool, err error) {
	stop, stopNow := context.WithCancel(c.env.stop)
	defer stopNow()
	body, err := c.trace(stop, "/trace", params)
	if err != nil {
		return false, err
	}
	defer closeQuietly(body)
	tee := &teeReader{from: body, to: w, bytes: &p.bytes}
	file, err := nettrace.NewReader(tee)
	if err != nil {
		return false, cmp.Or(tee.err, err)
	}

	c.env.say("Recording %s of %s. Press %s to stop.", file.Info().Providers, c.describe(), c.env.stopAtEnter(stopNow))
	hide := p.show(stop)
	reason := "cut short"
	for err == nil {
		var r *event.Record
		switch r, err = file.Next(); {
		case err != nil:
		case r.Schema.IsEvent():
			p.events.Add(1)
		case r.Schema == event.EndSchema:
			reason = fmt.Sprint(r.Values()["reason"])
		default:
			count, _ := r.Lost()
			p.lost.Add(count)
		}
	}
	hide()
	if tee.err != nil || !errors.Is(err, io.EOF) {
		return false, cmp.Or(tee.err, err)
	}
	c.env.say("Recorded %s (%s).", p, reason)
	return file.Warning() == "", nil
}

// stopAtEnter calls stop when a person at the terminal presses Enter. It returns the keys that end a recording.
func (e *env) stopAtEnter(stop func()) (keys string) {
	if !isTerminal(e.stdin) || !isTerminal(e.stderr) {
		return "Ctrl-C"
	}
	// A read of the terminal cannot be called off, so this ends with the process.
	go func() {
		_ = fault.Contain("waiting for Enter", func() {
			if _, err := bufio.NewReader(e.stdin).ReadString('\n'); err == nil {
				stop()
			}
		})
	}()
	return "Enter or Ctrl-C"
}

// teeReader saves what it reads. A broken connection reads as the end, so the
// recording is then one that was cut short.
type teeReader struct {
	from  io.Reader
	to    io.Writer
	bytes *atomic.Uint64
	err   error // of a write
}

func (t *teeReader) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	if _, t.err = t.to.Write(p[:n]); t.err != nil {
		return 0, t.err
	}
	t.bytes.Add(uint64(n))
	if err != nil {
		err = io.EOF
	}
	return n, err
}

// progress counts what has arrived.
type progress struct {
	env                 *env
	start               time.Time
	bytes, events, lost atomic.Uint64
}

func (p *progress) String() string {
	return fmt.Sprintf("%v, %d events, %d lost, %s",
		time.Since(p.start).Round(100*time.Millisecond), p.events.Load(), p.lost.Load(), formatBytes(float64(p.bytes.Load())))
}

// show keeps the counts on a terminal's last line until hide is called.
func (p *progress) show(stop context.Context) (hide func()) {
	p.start = time.Now()
	if !canRedraw(p.env.stderr) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		_ = fault.Contain("showing progress", func() {
			for {
				line := p.String()
				if stop.Err() != nil {
					line += "; stopping (Ctrl-C gives up)"
				}
				_, _ = io.WriteString(p.env.stderr, clearLine+line)
				select {
				case <-done:
					_, _ = io.WriteString(p.env.stderr, clearLine)
					return
				case <-time.After(200 * time.Millisecond):
				}
			}
		})
	})
	return func() {
		close(done)
		wg.Wait()
	}
}
