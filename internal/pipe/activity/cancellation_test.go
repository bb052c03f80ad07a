package activity

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func beginUnder(ctx context.Context, kind Kind, route string) *Activity {
	a := new(Activity)
	a.Begin(ctx, &Name{Kind: kind, Route: route})
	return a
}

// failUnder makes a call that fails, and says why its context had ended.
func failUnder(ctx context.Context) *event.Cancellation {
	call := beginUnder(ctx, Client, "charge")
	defer call.End(true)
	return call.CallCanceled(nil)
}

func thisLine() int64 {
	_, _, line, _ := runtime.Caller(1)
	return int64(line)
}

func needsLines(t *testing.T) {
	if !rt.Fast {
		t.Skip("this build does not see which context a line makes")
	}
}

func TestEachLinkHasItsOwnLines(t *testing.T) {
	needsLines(t)
	type key struct{}
	for _, root := range []context.Context{t.Context(), context.Background()} {
		request := beginUnder(root, Request, "job")
		var all sync.WaitGroup
		for i := range maxLinks / 2 {
			all.Go(func() {
				made := thisLine() + 1
				ctx, cancel := context.WithCancel(context.WithValue(request, key{}, i))
				if i%2 == 0 {
					defer cancel()
					ctx, cancel = context.WithTimeout(request, time.Hour)
					made += 3
				}
				if c := failUnder(ctx); c != nil {
					t.Errorf("a context that is alive gives %+v", c)
				}
				cancel()
				canceled := thisLine() - 1
				if c := failUnder(ctx); c.Reason != event.CancelCalled || c.Guess || !c.Early || c.MadeLine != made || c.CanceledLine != canceled {
					t.Errorf("made at line %d and cancelled at %d, but %+v", made, canceled, c)
				}
			})
		}
		all.Wait()
		request.End(false)
	}
}

func TestTheFirstToEndIsBlamed(t *testing.T) {
	needsLines(t)
	for _, innerFirst := range []bool{true, false} {
		request := beginUnder(t.Context(), Request, "job")
		outer, cancelOuter := context.WithCancel(request)
		want := thisLine() - 1
		inner, cancelInner := context.WithTimeout(beginUnder(outer, Span, "step"), time.Hour)
		if innerFirst {
			want += 2
			cancelInner()
		}
		cancelOuter()
		cancelInner()
		if c := failUnder(inner); c.MadeLine != want || c.Guess {
			t.Errorf("made at line %d, but %+v", want, c)
		}
		request.End(false)
	}
}

// ownContext ends in a way of its own.
type ownContext struct {
	context.Context
	done chan struct{}
}

func (c ownContext) Done() <-chan struct{} { return c.done }
func (ownContext) Err() error              { return context.Canceled }

type listError []string // which == cannot compare

func (e listError) Error() string { return strings.Join(e, " ") }

func TestWhatWasNotSeenIsNotMadeUp(t *testing.T) {
	request := beginUnder(t.Context(), Request, "job")
	defer request.End(false)
	outer, cancelOuter := context.WithCancel(request)
	defer cancelOuter()

	deep, cancel := context.WithCancelCause(outer)
	cancel(listError{"dial", "postgres://ann:hunter2@db/x"})
	below, cancelBelow := context.WithCancel(deep)
	defer cancelBelow()
	if c := failUnder(below); c.Reason != event.CancelCalled || c.MadeFunc+c.CanceledFunc != "" || !strings.Contains(c.Cause, "dial") || strings.Contains(c.Cause, "hunter2") {
		t.Errorf("a link below another gives %+v", c)
	}

	own := ownContext{outer, make(chan struct{})}
	close(own.done)
	if c := failUnder(own); c.Reason != event.UnknownReason || c.MadeFunc != "" {
		t.Errorf("a context of another type gives %+v", c)
	}

	deep, cancel = context.WithCancelCause(outer)
	cancel(nil)
	cancelOuter()
	if c := failUnder(deep); !c.Guess {
		t.Errorf("either of two may have been first, but %+v", c)
	}
	if c := failUnder(context.WithoutCancel(deep)); c != nil {
		t.Errorf("WithoutCancel gives %+v", c)
	}
}

func TestALongLivedLinkOutlastsManyShortOnes(t *testing.T) {
	needsLines(t)
	request := beginUnder(t.Context(), Request, "job")
	defer request.End(false)
	ctx, cancel := context.WithCancelCause(request)
	made := thisLine() - 1
	for range 10 * maxLinks {
		_, cancel := context.WithCancel(request)
		cancel()
	}
	cancel(errors.New("enough"))
	if c := failUnder(ctx); c.MadeLine != made || c.Cause != "enough" || request.log.Load().count != maxLinks {
		t.Errorf("made at line %d, but %+v", made, c)
	}
}

func TestARequestThatFailsAfterItsOwnTimeout(t *testing.T) {
	needsLines(t)
	request := beginUnder(t.Context(), Request, "job")
	_, cancel := context.WithTimeout(request, time.Hour)
	cancel()
	if c := request.RequestCanceled(true); c != nil {
		t.Errorf("a timeout that never passed gives %+v", c)
	}
	_, cancel = context.WithTimeout(request, 50*time.Millisecond)
	made := thisLine() - 1
	defer cancel()
	waitFor(time.Minute, func() bool { return request.RequestCanceled(true) != nil })
	request.End(true)
	if c := request.RequestCanceled(true); c.Reason != event.TimedOut || !c.Guess || c.MadeLine != made || request.RequestCanceled(false) != nil {
		t.Errorf("made at line %d, but %+v", made, c)
	}
}

// BenchmarkDerivedContext makes and cancels one context. The difference is what recording adds.
func BenchmarkDerivedContext(b *testing.B) {
	for _, recording := range []bool{false, true} {
		b.Run(fmt.Sprint("recording=", recording), func(b *testing.B) {
			b.ReportAllocs()
			parent, request := b.Context(), beginUnder(b.Context(), Request, "job")
			defer request.End(false)
			if recording {
				parent = request
			}
			for i := 0; b.Loop(); i++ {
				if i%4 == 0 {
					request.log.Store(nil) // as if another request began
				}
				_, cancel := context.WithCancel(parent)
				cancel()
			}
		})
	}
}
