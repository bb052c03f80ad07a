package activity

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/internal/rt"
)

func noteJob(t *testing.T, name string) (ticket Ticket) {
	var own sync.WaitGroup
	own.Go(func() { ticket = Note(Request, 0, name, "job") })
	own.Wait()
	t.Cleanup(ticket.End)
	return ticket
}

func TestEarlierWorkIsListedUntilItEnds(t *testing.T) {
	before := rt.Now()
	job, hold := noteJob(t, "Sync postgres://ann:hunter2@db/x"), Note(Client, 2, "pool", "SQL")
	defer hold.End()
	defer Watch(Requests)()
	var later Activity
	later.Begin(context.Background(), &Name{Kind: Request, Route: "later"})
	defer later.End(false)

	list, calls := InFlight(), Calls()
	if len(list) != 2 || list[0].Route != "later" || !list[1].Earlier || list[1].Start < before || !strings.HasPrefix(list[1].Route, "Sync ") || strings.Contains(list[1].Route, "hunter2") {
		t.Errorf("in flight: %+v", list)
	}
	if len(calls) != 1 || calls[0].Work().Kind != "poolHold" || calls[0].Goroutine != rt.GoroutineID() || len(calls[0].Stack) == 0 {
		t.Errorf("calls: %+v", calls)
	}
	job.End()
	for range shardCount { // one of them gets its slot
		noteJob(t, "next")
	}
	job.End()
	if n := len(InFlight()); n != 1+shardCount {
		t.Errorf("%d in flight after a second End", n)
	}
}

func TestJobsThatAreNeverEndedAreBoundedAndHideNoOthers(t *testing.T) {
	oldest := noteJob(t, "oldest")
	var forgotten []Ticket
	for range 3 * shardCount * maxSlotsPerShard {
		forgotten = append(forgotten, Note(Request, 0, strings.Repeat("n", 2*slotNameBytes), "job"))
	}
	newest := noteJob(t, "newest")
	for _, ticket := range []Ticket{oldest, newest} {
		if _, ok := ticket.Flight(); !ok {
			t.Errorf("job %d is not known", ticket.id)
		}
	}
	if n := len(earlierWork(Request)); rt.Fast && n != 3 {
		t.Errorf("%d are listed, want those two and the last that this goroutine began", n)
	}
	for i := range shards {
		if s := &shards[i]; len(s.slots) != maxSlotsPerShard || len(s.slots[1].name) > slotNameBytes {
			t.Fatalf("a shard has %d slots", len(s.slots))
		}
	}
	for _, ticket := range append(forgotten, oldest, newest) {
		ticket.End()
	}
	if n := len(shards[0].slots); n != 0 {
		t.Errorf("%d slots are kept", n)
	}
}

func TestEarlierJobsAreFoundByWhereTheyBegan(t *testing.T) {
	var begun, ended sync.WaitGroup
	stop := make(chan struct{})
	defer ended.Wait()
	defer close(stop)
	begun.Add(2)
	ended.Go(func() {
		defer Note(Request, 0, "hangs", "job").End()
		begun.Done()
		<-stop
	})
	ended.Go(func() {
		var forgotten Ticket
		for i := 0; ; i++ {
			if i > 0 {
				begun.Done()
				<-stop
				forgotten.End()
				return
			}
			forgotten = Note(Request, 0, "left", "job")
		}
	})
	begun.Wait()
	stacks, err := StacksOf(nil)
	list := InFlight()
	if err != nil || len(list) != 2 {
		t.Fatal(list, err)
	}
	for _, f := range list {
		if placed := stacks[f.ID] != nil; placed != (f.Route == "hangs") {
			t.Errorf("%s is at %v", f.Route, stacks[f.ID])
		}
	}
}
