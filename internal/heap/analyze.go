package heap

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/rt/resident"
)

// The defaults of [Options].
const (
	DefaultLimit   = 20
	DefaultTimeout = 30 * time.Second
)

// Options says what to analyze. The zero value works.
type Options struct {
	// Interval, unless 0, asks for growth between two walks that begin this far apart.
	Interval time.Duration
	Timeout  time.Duration // of each walk
	Limit    int           // of holders
	Program  frames.Program
	// Memory is charged for the tables. The caller closes it when it is done with the report.
	Memory *memory.Account
	// DiagBytes, if set, returns what diagpipe's recordings hold.
	DiagBytes func() int64
	// Tracing, if set, reports whether diagpipe runs the runtime's flight recorder, whose buffers are then its own.
	Tracing func() bool
}

func (o *Options) readMemory(found int64, outside func() (event.Resident, error)) Memory {
	if o.DiagBytes == nil {
		return readMemory(0, found, outside)
	}
	return readMemory(o.DiagBytes(), found, outside)
}

// Resident says where memory is, and nothing of holders. It costs little.
func Resident(o Options) *Report {
	r := &Report{Method: MethodNone}
	r.Memory = o.readMemory(0, recentOutside)
	r.finish(o)
	return r
}

// turn holds a value while an analysis runs. It is the process's, since the heap is.
var turn = make(chan struct{}, 1)

const turnWait = 3 * time.Second

// Analyze finds the holders of this process's memory. It fails only if ctx ends or another
// analysis is in the way.
func Analyze(ctx context.Context, o Options) (*Report, error) {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-time.After(turnWait):
		return nil, fault.Limit.Errorf("another request is walking the heap, and only one may at a time; try again when it has finished")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r, err := walk(ctx, o)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err == nil {
		return r, nil
	}
	r = &Report{Method: MethodProfile}
	if r.Reason = err.Error(); errors.Is(err, heapwalk.ErrNoMemory) {
		r.Reason += shortage(o.Memory)
	}
	return r, r.measure(ctx, o, &profileSurvey{program: o.Program, account: o.Memory})
}

// shortage returns the end of a sentence about too little room: why there is no more.
func shortage(account *memory.Account) string {
	if limit := account.Limit(); limit != nil {
		return ": " + limit.Shortage()
	}
	return ""
}

// survey is a way to count what is alive: a heapwalk.Walker, or the heap profile.
type survey interface {
	Walk(context.Context) (heapwalk.Totals, error)
	Roots() []*heapwalk.Node
}

func (o *Options) openWalker(account *memory.Account) (*heapwalk.Walker, error) {
	return heapwalk.Open(heapwalk.Options{Memory: account, Owner: func(name string) heapwalk.Owner {
		return heapwalk.OwnerOf(o.Program, name)
	}})
}

func walk(ctx context.Context, o Options) (*Report, error) {
	// An account of its own gives all back if the profile has to take over.
	account := memory.NewAccount(o.Memory, 0)
	walker, err := o.openWalker(account)
	r := &Report{Method: MethodWalk}
	if err == nil {
		defer walker.Close()
		err = r.measure(ctx, o, walker)
	}
	if err != nil {
		account.Close()
	}
	return r, err
}

var errTimeout = errors.New("the walk's time is up")

// measure takes one survey, or two for growth, and fills in the report.
func (r *Report) measure(ctx context.Context, o Options, s survey) error {
	timeout := cmp.Or(o.Timeout, DefaultTimeout)
	once := func() (heapwalk.Totals, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
		totals, err := s.Walk(ctx)
		r.Memory = o.readMemory(totals.Bytes, resident.Read)
		return totals, err
	}
	start := time.Now()
	totals, err := once()
	if err == nil && o.Interval > 0 {
		before := r.Memory
		select {
		case <-time.After(time.Until(start.Add(o.Interval))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		elapsed := time.Since(start)
		if totals, err = once(); err == nil {
			r.Seconds, r.MemoryGrowth = elapsed.Round(time.Millisecond).Seconds(), r.Memory.since(before)
		}
	}
	switch {
	case errors.Is(err, errTimeout):
		r.Partial, r.Limits.StoppedAfter, r.Limits.LostGrowth = true, timeout, o.Interval > 0
	case err != nil:
		return err
	}
	r.FoundBytes, r.FoundObjects = totals.Bytes, totals.Objects
	r.weigh(s.Roots(), o)
	r.findLimits(totals, o)
	r.finish(o)
	return nil
}

func (r *Report) finish(o Options) {
	r.LiveBytes = r.Memory.LiveBytes
	least := total(r.roots) / treeShare
	r.Tree = append(branches(r.roots, least), branches(r.ourRoots, least)...)
	r.findHolders(o.Program, cmp.Or(o.Limit, DefaultLimit))
}
