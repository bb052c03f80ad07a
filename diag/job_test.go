package diag_test

import (
	"context"
	"runtime"
	"testing"
	"weak"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

func TestAJobThatNobodyHearsIsListedAndKeepsNothingAlive(t *testing.T) {
	if activity.Needs() != 0 {
		t.Fatal("something listens")
	}
	type key struct{}
	value := new([64]byte)
	kept := weak.Make(value)
	_, job := diag.StartJob(context.WithValue(context.Background(), key{}, value), "Reindex")
	runtime.GC()
	if list := activity.InFlight(); len(list) != 1 || list[0].Route != "Reindex" || kept.Value() != nil {
		t.Errorf("in flight: %+v; its context is at %p", list, kept.Value())
	}
	job.Fail(context.Canceled)
	if job.End(); len(activity.InFlight()) != 0 {
		t.Error("it is listed after its end")
	}
}

func BenchmarkJobWhileNobodyListens(b *testing.B) {
	var below func(frames int)
	below = func(frames int) {
		if frames > 0 {
			below(frames - 1)
			return
		}
		for b.Loop() {
			_, job := diag.StartJob(context.Background(), "Reindex")
			job.End()
		}
	}
	b.ReportAllocs()
	below(8)
}
