package pprofcompat

import (
	"context"
	"io"
	"runtime/trace"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// maxBacklog is how far a client may fall behind an execution trace.
	maxBacklog = 32 << 20
	// maxSilence is many times the length of a generation.
	maxSilence = 15 * time.Second
	// generationsToStop is the one that may end by itself meanwhile, and the last.
	generationsToStop = 2
)

// tap is one client's queue of pieces of the trace. The tracer pushes and never
// waits; the client's goroutine pops. A trace with a hole in it cannot be read, so a
// queue that overflows ends there.
type tap struct {
	memory memory.Budget
	news   chan struct{} // there is something to pop, or it has ended

	// Under tracer.mu.
	joined, leaving, ended bool
	err                    error
	pieces                 [][]byte
	backlog                int64
}

// WriteTrace streams an execution trace of length d to w. While others are taking
// one too, it may begin and end up to a second late. It ends early, and is still whole, if the
// garbage that tracing leaves has no more room.
func WriteTrace(ctx context.Context, w io.Writer, d time.Duration, account *memory.Account) error {
	garbage := &memory.Garbage{Limit: account.Limit()}
	defer garbage.Done()
	if err := rt.ExpectTrace(garbage, generationsToStop); err != nil {
		return err
	}
	t := &tap{memory: account, news: make(chan struct{}, 1)}
	tr, err := attach(t)
	if err != nil {
		return err
	}
	// A timer ends the trace, since this goroutine may be stuck on its client. Calling
	// release again waits for a call that is under way.
	release := sync.OnceFunc(func() { _ = fault.Contain("ending an execution trace", func() { tr.release(t) }) })
	var timer *time.Timer
	stopWatching := watchGarbage(garbage, release)
	defer func() {
		stopWatching()
		if timer != nil {
			timer.Stop()
		}
		tr.discard(t)
		release()
		garbage.Leave(rt.TraceGenerationGarbage())
	}()

	for {
		piece, err := tr.pop(ctx, t)
		if piece == nil {
			return err
		}
		if timer == nil {
			timer = time.AfterFunc(d, release) // the header has come, so the time runs
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
}

// watchGarbage counts the trace's garbage until stop returns, and calls end if there is no room for more.
func watchGarbage(garbage *memory.Garbage, end func()) (stop func()) {
	began, quit := rt.Now(), make(chan struct{})
	watch := func() {
		for {
			select {
			case <-quit:
				return
			case <-time.After(200 * time.Millisecond):
			}
			rt.CountTraceGarbage(garbage, began)
			if err := rt.ExpectTrace(garbage, generationsToStop); err != nil {
				trace.Log(context.Background(), "diag", "The trace ends early: "+err.Error()+".")
				end()
				return
			}
		}
	}
	var running sync.WaitGroup
	running.Go(func() { _ = fault.Contain("watching an execution trace", watch) })
	return func() {
		close(quit)
		running.Wait()
	}
}

func (t *tap) push(piece []byte) {
	size := int64(len(piece))
	switch {
	case t.ended:
	case t.backlog+size > maxBacklog || !t.memory.Reserve(size):
		t.end(fault.Limit.Errorf("the client fell %s behind the execution trace, which is all that can be held; read faster, or raise the memory limit", parse.FormatSize(t.backlog)))
	default:
		t.pieces, t.backlog = append(t.pieces, piece), t.backlog+size
		t.tell()
	}
}

func (t *tap) end(err error) {
	if !t.ended {
		t.ended, t.err = true, err
		t.tell()
	}
}

func (t *tap) tell() {
	select {
	case t.news <- struct{}{}:
	default:
	}
}

// pop waits for the next piece. It returns nil at the end, with the cause if that was early.
func (tr *tracer) pop(ctx context.Context, t *tap) ([]byte, error) {
	for ctx.Err() == nil {
		if piece, ended, err := tr.tryPop(t); piece != nil || ended {
			return piece, err
		}
		select {
		case <-t.news:
		case <-ctx.Done():
		case <-time.After(maxSilence):
			return nil, fault.Conflict.Errorf("the execution trace has been silent for %v, as when the host calls trace.Stop; try again", maxSilence)
		}
	}
	return nil, context.Cause(ctx)
}

func (tr *tracer) tryPop(t *tap) (piece []byte, ended bool, err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if len(t.pieces) == 0 {
		return nil, t.ended, t.err
	}
	piece, t.pieces[0] = t.pieces[0], nil
	t.pieces, t.backlog = t.pieces[1:], t.backlog-int64(len(piece))
	t.memory.Release(int64(len(piece)))
	return piece, false, nil
}

// discard frees what a client will not read.
func (tr *tracer) discard(t *tap) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	t.end(nil)
	t.memory.Release(t.backlog)
	t.pieces, t.backlog = nil, 0
}
