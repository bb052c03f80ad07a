package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/cmd/diagpipe/internal/foreign"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/godump"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
	"github.com/diagpipe/diagpipe/internal/words"
)

// pprofProviders are those that net/http/pprof can stand in for.
const pprofProviders = "go.sched,go.runtime,go.wall,go.cpu,go.heap,go.goroutines,go.waits"

// What a watch may cost its server.
const (
	// crowd is the number of goroutines from which the trace is left out, since it lists them all each second.
	crowd = 35000
	// maxWatchedTrace ends a watch.
	maxWatchedTrace = 256 << 20
	// maxDumped is the most frames that are dumped. The world is stopped while they are printed, for about a tenth of a second.
	maxDumped = 75000
	// maxCollected is the largest live heap that is collected for a profile. Otherwise profiles are cycles behind.
	maxCollected = 256 << 20
	// restFactor is how many times as long as a profile took the server is left alone.
	restFactor = 10
)

// pprofWatch takes what net/http/pprof gives, for a while.
type pprofWatch struct {
	*client
	length time.Duration
	began  time.Time

	// Each of these is one goroutine's, until the watch is over.
	counts, heaps polled
	firstHeap     *foreign.Profile // nil unless a collection was forced for it
	trace         *foreign.Trace
	dump          *foreign.Dump
	cpu           *foreign.Profile
	traceErr      error
	cpuErr        error

	shortened atomic.Int64 // to the seconds that the server allows
	capped    bool
}

// polled is the answers of a route that is asked again and again. They are kept packed.
type polled struct {
	route   string
	answers [][]byte
	times   []time.Time
	last    *foreign.Profile
	took    time.Duration
	err     error // that ended the asking
}

// watchPprof returns a recording of what some providers would have seen in the next d, or until stop ends.
func (c *client) watchPprof(stop context.Context, providers string, d time.Duration) (*recording, error) {
	wants := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(providers), name) })
	}
	if !wants(strings.Split(pprofProviders, ",")...) {
		return nil, usagef("%s has only net/http/pprof, which stands in for %s", c.process.Host, pprofProviders)
	}
	w := &pprofWatch{client: c, length: c.watchTime(d), counts: polled{route: "goroutine"}, heaps: polled{route: "heap"}}
	ctx, end := context.WithTimeout(stop, w.length+patience)
	defer end()

	counts := wants("go.goroutines", "go.waits") && w.ask(ctx, &w.counts)
	heaps := wants("go.heap") && w.ask(ctx, &w.heaps)
	if heaps && w.hasSmallHeap() {
		// What the first collection brings up to date is no growth.
		if fresh := (polled{route: "heap?gc=1"}); w.ask(ctx, &fresh) {
			w.heaps, w.firstHeap = fresh, fresh.last
			w.chooseHeapRoute()
		}
	}
	traces := wants("go.sched", "go.runtime", "go.wall")
	if traces && counts && wants("go.goroutines") && w.counts.last.Total() > crowd {
		traces, w.traceErr = false, fmt.Errorf("it would list all %s each second; diagpipe explain takes it", words.Count(w.counts.last.Total(), "goroutine"))
	}

	var timed, polling sync.WaitGroup
	over := make(chan struct{})
	w.began = time.Now()
	if wants("go.cpu", "go.wall") {
		timed.Go(func() { w.cpuErr = w.takeCPU(ctx) })
	}
	if traces {
		timed.Go(func() {
			if w.traceErr = w.takeTrace(ctx); w.capped {
				end()
			}
		})
	}
	if counts {
		polling.Go(func() {
			w.poll(over, &w.counts, w.length/20, func() {
				if traces && wants("go.waits") && w.isTimeToDump() {
					w.takeDump(ctx)
				}
			})
		})
	}
	if heaps {
		polling.Go(func() { w.poll(over, &w.heaps, w.length/4, w.chooseHeapRoute) })
	}
	if timed.Wait(); w.trace == nil && w.cpu == nil && (counts || heaps) {
		select {
		case <-time.After(w.length - time.Since(w.began)):
		case <-ctx.Done():
		}
	}
	close(over)
	polling.Wait()
	return w.recording()
}

// watchTime returns for how long the server is watched when d is asked for. A CPU profile takes whole seconds.
func (c *client) watchTime(d time.Duration) time.Duration {
	if c.onlyPprof {
		return (d + time.Second - 1).Truncate(time.Second)
	}
	return d
}

// ask adds one answer, and reports whether there was one.
func (w *pprofWatch) ask(ctx context.Context, p *polled) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	data, err := w.readPprof(ctx, p.route)
	p.took = time.Since(began)
	profile := unpackProfile(data)
	if profile == nil {
		p.err = cmp.Or(err, errNoProfile)
		return false
	}
	p.answers, p.times, p.last = append(p.answers, data), append(p.times, began), profile
	return true
}

var errNoProfile = errors.New("the answer was not a profile")

// poll asks at an interval, and once more when the watch is over. It calls then after each answer but that.
func (w *pprofWatch) poll(over <-chan struct{}, p *polled, interval time.Duration, then func()) {
	const shortest, fewestGaps = 100 * time.Millisecond, 4 // fewer would show no trend
	for {
		rest := max(interval, shortest, min(restFactor*p.took, w.length/fewestGaps), 2*p.took)
		select {
		case <-time.After(rest):
		case <-over:
			w.ask(w.env.abort, p)
			return
		}
		if !w.ask(w.env.abort, p) {
			return
		}
		then()
	}
}

// allowed returns the length of the watch that the server has agreed to.
func (w *pprofWatch) allowed() time.Duration {
	return cmp.Or(time.Duration(w.shortened.Load())*time.Second, w.length)
}

// profiles dates the answers within the watch. A slow server would otherwise stretch the time that waits are judged by.
func (w *pprofWatch) profiles(p *polled) iter.Seq[*foreign.Profile] {
	return func(yield func(*foreign.Profile) bool) {
		for i, data := range p.answers {
			profile := unpackProfile(data)
			profile.At = w.began.Add(min(max(p.times[i].Sub(w.began), 0), w.allowed()) + time.Duration(i))
			if !yield(profile) {
				return
			}
		}
	}
}

// hasSmallHeap is false too if the program takes no samples, by which to tell.
func (w *pprofWatch) hasSmallHeap() bool {
	return w.heaps.last.Period > 0 && w.heaps.last.Total() <= maxCollected
}

// chooseHeapRoute decides whether the next profile forces a collection. Findings need one to see whether
// the heap grows at all, and more only to tell a leak from a cache that fills.
func (w *pprofWatch) chooseHeapRoute() {
	w.heaps.route = "heap"
	if w.firstHeap != nil && w.hasSmallHeap() && (!w.onlyFindings || len(w.heaps.answers) == 1 || w.heapGrows()) {
		w.heaps.route = "heap?gc=1"
	}
}

// heapGrows reports whether the heap has kept a quarter of the pace of the least leak, which has few samples.
func (w *pprofWatch) heapGrows() bool {
	least := max(threshold.HeapLeak, threshold.HeapLeakShare*float64(w.firstHeap.Total()))
	soFar := w.heaps.times[len(w.heaps.times)-1].Sub(w.heaps.times[0])
	return float64(w.heaps.last.Growth(w.firstHeap)) > least/4*soFar.Seconds()/w.length.Seconds()
}

// isTimeToDump reports whether the watch is past its middle, and the last count has a wait that a dump could explain.
func (w *pprofWatch) isTimeToDump() bool {
	if w.dump != nil || time.Since(w.began) < w.allowed()/2 || w.counts.last.Frames() > maxDumped {
		return false
	}
	var program frames.Program
	for stack := range w.counts.last.Stacks {
		writes := frames.TraitsOf(stack).Has(frames.SocketWrite) && frames.StateOf(stack) == frames.Network
		if !program.Housekeeping(stack) && (writes || model.ShouldEnd(program, stack)) {
			return true
		}
	}
	return false
}

// takeDump is tried once. Without a dump, answers only name no holders.
func (w *pprofWatch) takeDump(ctx context.Context) {
	w.dump = &foreign.Dump{At: time.Now(), Source: w.env.source}
	text, err := w.readPprof(ctx, "goroutine?debug=2")
	if dumps, _ := godump.Read(bytes.NewReader(text)); err == nil && len(dumps) == 1 && len(text) < maxAnswer {
		w.dump.Dump = dumps[0]
	}
}

// openTimed asks a route that takes seconds, for as many as the server allows. It returns when that was.
func (w *pprofWatch) openTimed(ctx context.Context, route string) (io.ReadCloser, time.Time, error) {
	for seconds := int64(w.length / time.Second); ; w.shortened.Store(seconds) {
		began := time.Now()
		body, err := w.openPprof(ctx, fmt.Sprintf("%s?seconds=%d", route, seconds))
		if !errors.Is(err, errWriteTimeout) || seconds == 1 {
			return body, began, err
		}
		seconds = seconds * 2 / 3
	}
}

func (w *pprofWatch) takeCPU(ctx context.Context) error {
	body, began, err := w.openTimed(ctx, "profile")
	if err != nil {
		return err
	}
	defer closeQuietly(body)
	data, err := io.ReadAll(io.LimitReader(body, maxAnswer))
	if w.cpu = unpackProfile(data); w.cpu == nil {
		return cmp.Or(err, errNoProfile)
	}
	w.cpu.At = began
	return nil
}

func (w *pprofWatch) takeTrace(ctx context.Context) error {
	body, began, err := w.openTimed(ctx, "trace")
	if err != nil {
		return err
	}
	defer closeQuietly(body)
	// The server keeps in memory what has not been read, so it is only copied for now.
	limited := &io.LimitedReader{R: untilBroken{body}, N: maxWatchedTrace}
	if w.trace, err = loadTrace(limited); err != nil {
		return err
	}
	w.trace.Began, w.trace.Live, w.capped = began, true, limited.N == 0
	return nil
}

// untilBroken takes a broken connection for the end.
type untilBroken struct{ io.Reader }

func (u untilBroken) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func (w *pprofWatch) recording() (*recording, error) {
	r := foreign.New(event.FromPprof, w.process)
	defer r.Close()
	var problems []string
	lacks := func(provider, what string, err error) {
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", what, err))
			r.Note(provider, "There is %s: %v.", what, err)
		}
	}
	// The trace has the profiler's samples too, with their times, even if the profile was given up.
	if w.trace != nil && (errors.Is(w.cpuErr, context.Canceled) || w.cpu != nil) {
		w.trace.Sampled, w.cpu, w.cpuErr = true, nil, nil
	}
	lacks("go.sched", "no execution trace", w.traceErr)
	lacks("go.cpu", "no CPU profile", w.cpuErr)
	lacks("go.goroutines", when(len(w.counts.answers) > 0, "no further", "no")+" count of goroutines", w.counts.err)
	lacks("go.heap", when(len(w.heaps.answers) > 0, "no further", "no")+" heap profile", w.heaps.err)
	if w.trace == nil && w.cpu == nil && len(w.counts.answers)+len(w.heaps.answers) == 0 {
		return nil, cmp.Or(w.env.stop.Err(), fmt.Errorf("%s gave %s", w.base, strings.Join(problems, "; and ")))
	}
	if seconds := w.shortened.Load(); seconds > 0 {
		r.Note("seconds timeout", "The server's WriteTimeout allowed only %ds of the %v.", seconds, w.length)
	}
	if w.capped {
		r.Note("seconds size", "The watch ended early, when the execution trace reached %s.", words.Size(maxWatchedTrace))
	}
	if w.heaps.last != nil && (w.firstHeap == nil || !w.hasSmallHeap()) {
		r.Note("go.heap lag", "Collections are forced only for a heap of up to %s, so here a leak shows only if the program runs three.", words.Size(maxCollected))
	}
	if w.counts.last != nil && w.counts.last.Frames() > maxDumped {
		r.Note("go.waits", "No holder of a lock is named, since a dump of %s would stop the server for too long.", words.Count(w.counts.last.Total(), "goroutine"))
	}
	if w.trace != nil {
		if w.dump != nil && w.dump.Dump != nil {
			w.trace.Dump = w.dump
		}
		r.AddTrace(w.trace)
	}
	if w.cpu != nil {
		r.AddProfile(w.cpu)
	}
	if len(w.counts.answers) > 0 {
		r.AddCounts(w.profiles(&w.counts))
	}
	if len(w.heaps.answers) > 0 {
		r.AddHeaps(w.profiles(&w.heaps))
	}
	set := new(fileset.Set)
	if err := addEvents(set, w.base, r); err != nil {
		set.Close()
		return nil, err
	}
	return &recording{Recording: set.Recordings[0], env: w.env, set: set}, nil
}

func when(condition bool, then, otherwise string) string {
	if condition {
		return then
	}
	return otherwise
}
