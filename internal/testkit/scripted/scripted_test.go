package scripted_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const ms = time.Millisecond

func TestTheParserReadsTheScriptBack(t *testing.T) {
	r := scripted.New(2 * time.Second)
	worker := r.Goroutine("main.work").Wait(scripted.Receive)
	r.Start(900*ms, "main.feed").Queue(50*ms).Syscall(100*ms, "syscall.Syscall").Wake(worker, scripted.Send).Exit()
	worker.Run(10*ms, "main.hash").Assist(5 * ms).Wait(scripted.Lock)

	var got []string
	var p gotrace.Parser
	for _, g := range r.Generations() {
		err := p.Parse(g, func(s *gotrace.Step) {
			if s.Op != gotrace.Sample && s.G <= 2 {
				got = append(got, fmt.Sprint(time.Duration(s.Time-scripted.Time(0)).Round(ms), " ", s.G, " ", s.State, " ", s.By))
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	want := []string{
		"900ms 2 runnable 0", "950ms 2 running 0", "950ms 2 syscall 0", "1s 1 chan receive 0",
		"1s 1 waiting 0", "1s 2 syscall 0", "1.05s 2 running 0", "1.05s 1 runnable 2", "1.05s 2 gone 0",
		"1.05s 1 running 0", "1.06s 1 GC 0", "1.065s 1 running 0", "1.065s 1 mutex 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func Example() {
	r := scripted.New(2 * time.Second)
	holder := r.Serve(100*ms, "POST /import")
	waiter := r.Serve(200*ms, "GET /price").Wait(scripted.Lock, "main.price:12")
	holder.WaitFor(time.Second, scripted.Sleep, "main.load:31").Wake(waiter, scripted.Unlock, "main.load:33").End()
	id := waiter.Activity()
	waiter.End()
	e, err := analysis.ExplainOne(context.Background(), &model.Source{Source: r}, id)
	fmt.Println(e.Cause.Summary, err)
	// Output: It waited 900ms in main.price (main.go:12) for a mutex, which main.load (main.go:31), in POST /import #1, held while it slept. <nil>
}
