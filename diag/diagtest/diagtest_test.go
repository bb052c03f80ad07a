package diagtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type order struct {
	ID  int
	SKU string `diag:"sku"`
}

var (
	shop    = eventpipe.NewProvider("Shop")
	placed  = eventpipe.NewEvent[order](shop, "OrderPlaced", eventpipe.Options{})
	refused = eventpipe.NewEvent[order](shop, "OrderRefused", eventpipe.Options{Level: eventpipe.Warning})
)

func TestEventsAreThereAtOnce(t *testing.T) {
	all, warnings := diagtest.Record(t, "Shop"), diagtest.Record(t, "shop::warn")
	placed.Write(order{7, "hat"})
	refused.Write(order{8, "cap"})

	if got := all.Events(); len(got) != 2 || got[0].Fields["ID"] != int64(7) || got[1].Fields["sku"] != "cap" {
		t.Errorf("all events: %+v", got)
	}
	for _, got := range [][]diagtest.Event{all.Events("OrderRefused"), all.Events("Shop/OrderRefused"), warnings.Events()} {
		if len(got) != 1 || got[0].Name != "OrderRefused" || got[0].Level != eventpipe.Warning {
			t.Errorf("got %+v, want the one warning", got)
		}
	}
}

func TestRecordingEndsWithTheTest(t *testing.T) {
	t.Run("inner", func(t *testing.T) {
		rec := diagtest.Record(t, "Shop")
		go placed.Write(order{})
		rec.Wait(1)
	})
	if placed.Enabled() {
		t.Error("the session outlived its test")
	}
}

// standIn is a test whose failure can be looked at.
type standIn struct {
	testing.TB
	failure  string
	cleanups []func()
}

func (*standIn) Helper()             {}
func (*standIn) Name() string        { return "stand-in" }
func (s *standIn) Cleanup(fn func()) { s.cleanups = append(s.cleanups, fn) }
func (s *standIn) Fatalf(format string, args ...any) {
	s.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (s *standIn) end() {
	for _, fn := range s.cleanups {
		fn()
	}
}

func TestMisspeltProviderFailsTheTest(t *testing.T) {
	inner, done := new(standIn), make(chan struct{})
	go func() {
		defer close(done)
		defer inner.end()
		diagtest.Record(inner, "Shpo")
	}()
	<-done
	if !strings.Contains(inner.failure, "Shpo") {
		t.Errorf("failure: %q", inner.failure)
	}
}

func ExampleRecord() {
	t := new(standIn) // in a test, its *testing.T
	defer t.end()

	rec := diagtest.Record(t, "Shop")
	placed.Write(order{ID: 7, SKU: "hat"})
	for _, e := range rec.Events("OrderPlaced") {
		fmt.Println(e.Name, e.Fields["ID"], e.Fields["sku"])
	}
	// Output: OrderPlaced 7 hat
}
