package eventpipe_test

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
)

// tap is a session that the test collects by hand, with no loop and no log.
type tap struct {
	pipe.Session
	pipe.Owner
	stop  func()
	wakes atomic.Int64

	countOnly       bool
	onCommit        func()
	space           [packed.MaxSize]byte
	unpacker        packed.Unpacker
	records         []event.Record
	events, dropped uint64
	notes           []string
}

func (k *tap) Space(_ int, wait bool) []byte {
	if !wait {
		return nil // so that only the test collects
	}
	return k.space[:]
}

func (k *tap) Grow(int64) bool     { return true }
func (k *tap) Note(_, text string) { k.notes = append(k.notes, text) }
func (k *tap) Drop(count uint64)   { k.Session.Drop(count) }

func (k *tap) Commit(b pipe.Batch) {
	k.events, k.dropped = k.events+b.Events, k.dropped+b.Dropped
	if k.onCommit != nil {
		k.onCommit()
	}
	if k.countOnly {
		return
	}
	for rest := bytes.Clone(k.space[:b.Bytes]); len(rest) > 0; rest = rest[packed.Size(rest):] {
		r := event.NewLost(0, packed.Time(rest), packed.Loss(rest), event.CauseDropped)
		if packed.Loss(rest) == 0 {
			k.unpacker.Unpack(rest[:packed.Size(rest)], &r)
		}
		k.records = append(k.records, r)
	}
}

func newTap(buffer int64, filters ...pipe.Filter) (*tap, error) {
	k := new(tap)
	k.Session = eventpipe.Open(pipe.Config{Filters: filters, Buffer: buffer, Sink: k, Owner: k, Wake: func() { k.wakes.Add(1) }})
	k.stop = sync.OnceFunc(k.Stop)
	return k, k.Start()
}

func startTap(t *testing.T, buffer int64, filters ...pipe.Filter) *tap {
	t.Helper()
	k, err := newTap(buffer, filters...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.stop)
	return k
}

// tapped declares an event in a provider of the test's own, and starts a session on it.
func tapped[T any](t *testing.T, opts eventpipe.Options) (*eventpipe.Event[T], *tap) {
	t.Helper()
	e := eventpipe.NewEvent[T](eventpipe.NewProvider(t.Name()), "E", opts)
	return e, startTap(t, 8<<20, pipe.Filter{Name: t.Name()})
}

// roundTrip returns the record that writing v gives.
func roundTrip[T any](t *testing.T, v T) *event.Record {
	t.Helper()
	e, k := tapped[T](t, eventpipe.Options{})
	e.Write(v)
	k.stop()
	if len(k.records) != 1 {
		t.Fatalf("got %d records, want 1", len(k.records))
	}
	return &k.records[0]
}

func described(t *testing.T, name string) pipe.ProviderInfo {
	t.Helper()
	for _, p := range eventpipe.Describe(pipe.Key{}) {
		if p.Name == name && !p.Builtin {
			return p
		}
	}
	t.Fatalf("no provider is named %q", name)
	return pipe.ProviderInfo{}
}

// flood calls write from so many goroutines, with no pause, until the result is called.
func flood(writers int, write func(writer, i int)) (stop func() (written uint64)) {
	var done atomic.Bool
	var total atomic.Uint64
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			i := 0
			for ; !done.Load(); i++ {
				write(w, i)
			}
			total.Add(uint64(i))
		})
	}
	return func() uint64 {
		done.Store(true)
		wg.Wait()
		return total.Load()
	}
}

type numbered struct{ Writer, N int64 }
