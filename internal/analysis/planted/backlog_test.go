package planted_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/rt"
)

type letter struct{ to string }

type outbox struct {
	sent    int
	letters chan letter
	stop    chan struct{}
}

//go:noinline
func deliver(d time.Duration) { time.Sleep(d) }

func (o *outbox) send(each time.Duration) {
	for {
		select {
		case <-o.letters:
			deliver(each)
			o.sent++
		case <-o.stop:
			return
		}
	}
}

func resize(images chan int, each time.Duration) {
	for range images {
		_, job := diag.StartJob(context.Background(), "Resize")
		deliver(each)
		job.End()
	}
}

func audit(entries chan int, each time.Duration) {
	for range entries {
		deliver(each)
	}
}

func index(slots chan struct{}, each time.Duration) {
	slots <- struct{}{}
	defer func() { <-slots }()
	deliver(each)
}

// plantConsumers gives each kind of queue up to 50 items a second.
func plantConsumers(a app, each time.Duration) {
	o := &outbox{letters: make(chan letter, 5000), stop: make(chan struct{})}
	images, entries, slots := make(chan int, 5000), make(chan int), make(chan struct{}, 1)
	go o.send(each)
	go resize(images, each)
	go audit(entries, each)
	a.serve("/order", 1, 20*time.Millisecond, func(http.ResponseWriter, *http.Request) {
		o.letters <- letter{to: "a@example.com"}
		images <- 1
		go func() { entries <- 1 }()
		go index(slots, each)
	})
	time.Sleep(300 * time.Millisecond)
}

func init() {
	plants["slow consumers"] = func(a app) { plantConsumers(a, 200*time.Millisecond) }
	plants["quick consumers"] = func(a app) { plantConsumers(a, time.Millisecond) }
	plants["batches"] = func(app) {
		draining, fed := make(chan int, 1000), make(chan int, 20)
		for len(draining) < cap(draining)/2 {
			draining <- 1
		}
		go audit(draining, 50*time.Millisecond)
		go resize(fed, 5*time.Millisecond)
		every(0, func() { fed <- 1 })
	}
}

func TestBacklogs(t *testing.T) {
	t.Parallel()
	h := startHost(t, nil, "slow consumers")
	r := h.diagnose("/diagnose?seconds=4&format=json")
	hasCapacity := func(f *render.Finding) bool { return f.Evidence["capacity"] != nil }
	looksOften := rt.Fast && !rt.Race                                // under the race detector one look at channels takes seconds
	if looksOften && !slices.ContainsFunc(r.Findings, hasCapacity) { // on a crowded machine the looks at channels are far apart
		r = h.diagnose("/diagnose?seconds=15&format=json")
	}
	const behind, where = "cannot keep up", "deliver (backlog_test.go:"
	wantFinding(t, r, "backlog", "audit (backlog_test.go:", behind, where, "goroutines are waiting for it")
	wantFinding(t, r, "backlog", "index (backlog_test.go:", behind, where, "sleeping")
	if looksOften && slices.Contains(r.Checked, "goroutine-leak") { // channels can be read
		wantFinding(t, r, "backlog", "(*outbox).send (backlog_test.go:", behind, where, "has room for 5,000")
		wantFinding(t, r, "backlog", "resize (backlog_test.go:", behind, where, "1 at a time")
	}
	if slices.ContainsFunc(r.Findings, func(f *render.Finding) bool { return f.Kind == "goroutine-growth" }) {
		t.Error("a queue is told as a leak too")
	}
}

func TestConsumersThatKeepUpAndBatches(t *testing.T) {
	t.Parallel()
	r := startHost(t, nil, "quick consumers", "batches").diagnose("/diagnose?seconds=3&format=json")
	r.Findings = slices.DeleteFunc(r.Findings, func(f *render.Finding) bool {
		// On a crowded machine the jobs oversleep.
		return f.Kind == "slow-requests" || f.Kind == "backlog" && f.Severity == "note" && strings.HasSuffix(f.At.Func, "resize")
	})
	wantSilence(t, r)
}
