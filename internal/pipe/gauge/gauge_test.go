package gauge

import (
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBadGaugesHarmNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		release := make(chan struct{})
		defer Add("P", "a.hangs", "", func() float64 { calls.Add(1); <-release; return 5 })()
		defer Add("P", "b.panics", "", func() float64 { panic("boom") })()
		defer Add("P", "c.exits", "", func() float64 { runtime.Goexit(); return 0 })()
		defer Add("P", "d.works", "items", func() float64 { return 3 })()

		began := time.Now()
		for range 10 {
			got := Read()
			for i, want := range []string{"has not returned", "boom", "Goexit"} {
				if !strings.Contains(got[i].Error, want) || !math.IsNaN(got[i].Value) {
					t.Errorf("got %+v, want an error with %q", got[i], want)
				}
			}
			if want := (Reading{"P", "d.works", "items", 3, ""}); got[3] != want {
				t.Errorf("got %+v", got[3])
			}
		}
		if calls.Load() != 1 || time.Since(began) != patience {
			t.Errorf("the hung gauge was called %d times and waited for %v", calls.Load(), time.Since(began))
		}
		close(release)
		synctest.Wait()
		if got := Read()[0]; got.Value != 5 || got.Error != "" {
			t.Errorf("once it returns: %+v", got)
		}
	})
}

func TestSlowGaugeLagsByOneReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n float64
		defer Add("P", "slow", "", func() float64 { time.Sleep(3 * patience); n++; return n })()
		Read()
		for want := 1.0; want <= 3; want++ {
			time.Sleep(time.Second)
			if got := Read()[0]; got.Value != want {
				t.Errorf("got %+v, want %v", got, want)
			}
		}
		time.Sleep(time.Second)
	})
}

func TestLaterGaugeHidesItsNamesake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := Add("P", "g", "", func() float64 { return 1 })
		second := Add("P", "g", "", func() float64 { return 2 })
		for i, remove := range []func(){second, first} {
			if got := Read(); len(got) != 1 || got[0].Value != float64(2-i) {
				t.Errorf("got %+v", got)
			}
			remove()
			remove()
		}
		if got := Read(); len(got) != 0 {
			t.Errorf("left: %+v", got)
		}
	})
}
