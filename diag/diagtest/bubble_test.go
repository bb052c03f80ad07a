package diagtest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
)

func writeAfterAnHour(t *testing.T, rec *diagtest.Recorder) {
	const many = 20000 // enough for a writer to lend the collector a hand
	time.Sleep(time.Hour)
	for i := range many {
		placed.Write(order{ID: i})
	}
	go func() {
		time.Sleep(time.Second)
		refused.Write(order{})
	}()
	rec.Wait(1, "OrderRefused")
	if got := len(rec.Events("OrderPlaced")); got != many {
		t.Errorf("%d events", got)
	}
}

func TestRecordingInsideABubble(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) { writeAfterAnHour(t, diagtest.Record(t, "Shop")) })
	}
}

func TestRecordingAroundABubble(t *testing.T) {
	rec := diagtest.Record(t, "Shop")
	synctest.Test(t, func(t *testing.T) { writeAfterAnHour(t, rec) })
}
