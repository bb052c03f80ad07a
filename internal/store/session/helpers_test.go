package session

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

type tick struct {
	N   int64
	Pad string
}

var (
	ticks    = eventpipe.NewEvent[tick](eventpipe.NewProvider("Ticks"), "Tick", eventpipe.Options{})
	kilobyte = strings.Repeat("x", 1000)
)

func newStore(t *testing.T, limit int64) *Store {
	leaktest.Check(t)
	st := NewStore(Options{MemoryLimit: limit})
	t.Cleanup(func() {
		st.Close()
		if m := st.Memory(); m.Used != 0 {
			t.Errorf("after Close, %d bytes are still charged", m.Used)
		}
	})
	return st
}

func start(t *testing.T, st *Store, c Config) *Session {
	t.Helper()
	if c.Filters == nil {
		c.Filters = []pipe.Filter{{Name: "Ticks"}}
	}
	s, err := st.Start(c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// fill writes n kilobytes, slowly enough that none is dropped.
func fill(st *Store, n int) {
	for i := range n {
		if ticks.Write(tick{int64(i), kilobyte}); i%20 == 0 || i == n-1 {
			for _, s := range st.List() {
				s.pipe.Flush()
			}
		}
	}
}

// account is what a reader saw.
type account struct {
	events, pieces uint64
	lost           map[string]uint64
	first, last    uint64 // by Seq, losses included
	end            map[string]any
}

func (a account) total() uint64 {
	return a.events + a.lost[event.CauseDropped] + a.lost[event.CauseEvicted]
}

// drain reads to the end, and checks that time never goes back and, unless a
// range leaves gaps, that every number is accounted for once.
func drain(t *testing.T, c *Cursor) account {
	t.Helper()
	defer c.Close()
	a := account{lost: map[string]uint64{}, last: c.options.After}
	var lastTime int64
	for {
		r, err := c.Next()
		switch {
		case errors.Is(err, event.ErrIdle):
			continue
		case err != nil:
			if !errors.Is(err, io.EOF) {
				t.Error(err)
			}
			return a
		case r.Time < lastTime:
			t.Errorf("time goes back by %d ns at %d", lastTime-r.Time, r.Seq)
		}
		lastTime = r.Time
		count, cause := r.Lost()
		switch {
		case r.Schema == event.EndSchema:
			a.end = r.Values()
			continue
		case r.Schema.Bulk:
			a.pieces++
			continue
		case count > 0:
			a.lost[cause] += count
		default:
			a.events++
			count = 1
		}
		if r.Seq != a.last+count && c.options.Range == (event.Range{}) {
			t.Errorf("%s numbered %d, covering %d, follows %d", r.Schema.Name, r.Seq, count, a.last)
			return a
		}
		if a.last = r.Seq; a.first == 0 {
			a.first = r.Seq
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("it never came to this: %s", what)
		}
	}
}
