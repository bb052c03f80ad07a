// Package incident holds the switches that make the bookshop misbehave.
package incident

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

// The incidents. Each one strikes once in a number of chances, so that most requests stay fast.
var (
	NPlusOne       = add("n-plus-one", 8, "GET /orders/{id} asks for its 200 prices one by one")
	SlowStatement  = add("slow-statement", 8, "GET /authors/{id} runs three statements, and the second is slow")
	RowLock        = add("row-lock", 1, "POST /restock keeps a row locked that POST /reserve needs")
	Pool           = add("pool", 1, "GET /statement holds all of database/sql's connections, which GET /balance needs")
	PgxPool        = add("pgx-pool", 1, "GET /export holds all of a pgxpool's connections, which GET /sales needs")
	LeakedTx       = add("leaked-tx", 1, "POST /refund forgets to end its transaction, until no connection is left")
	SlowRedis      = add("slow-redis", 8, "GET /bestsellers runs a slow Redis script")
	GRPCHandler    = add("grpc-handler", 20, "the warehouse's Count sleeps under a mutex; GET /stock/{id} calls it")
	GRPCDependency = add("grpc-dependency", 8, "the warehouse's Quote is slow; GET /books/{id} calls it in an errgroup")
	HTTPDependency = add("http-dependency", 8, "the warehouse's GET /delivery/{id} is slow; GET /books/{id} calls it in an errgroup")
	Workers        = add("workers", 20, "the worker that POST /covers waits for stalls")
	SlowJob        = add("slow-job", 4, "the background job Reindex runs a slow statement")
	Deadlock       = add("deadlock", 1, "POST /vouchers returns without unlocking its mutex")
	StalledPeer    = add("stalled-peer", 1, "POST /labels writes under a mutex to a printer that has stopped reading")
	MemoryLeak     = add("memory-leak", 1, "GET /search keeps every result, up to 512 MiB")
	GoroutineLeak  = add("goroutine-leak", 1, "GET /suggest leaves a goroutine behind, up to 20,000")
)

var all []*Incident

// Incident is one way to misbehave.
type Incident struct {
	name, summary string
	oneIn         uint64

	on      atomic.Bool
	chances atomic.Uint64

	mu      sync.Mutex // guards repairs, and orders them with switching off
	repairs []func()
}

func add(name string, oneIn uint64, summary string) *Incident {
	in := &Incident{name: name, oneIn: oneIn, summary: summary}
	all = append(all, in)
	return in
}

// Strikes reports whether this call is one of the unlucky ones.
func (in *Incident) Strikes() bool {
	return in.on.Load() && in.chances.Add(1)%in.oneIn == 0
}

// Afterwards runs repair once the incident is off, so that a leak does not outlast it.
func (in *Incident) Afterwards(repair func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.on.Load() {
		in.repairs = append(in.repairs, repair)
	} else {
		repair()
	}
}

func (in *Incident) set(on bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.on.Store(on)
	if !on {
		for _, repair := range in.repairs {
			repair()
		}
		in.repairs = nil
	}
}

// Switch turns incidents on or off. names has commas between them.
func Switch(names string, on bool) error {
	var chosen []*Incident
	for name := range strings.SplitSeq(names, ",") {
		in, err := find(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		chosen = append(chosen, in)
	}
	for _, in := range chosen {
		in.set(on)
	}
	return nil
}

// EndAll turns every incident off.
func EndAll() {
	for _, in := range all {
		in.set(false)
	}
}

func find(name string) (*Incident, error) {
	var names []string
	for _, in := range all {
		if in.name == name {
			return in, nil
		}
		names = append(names, in.name)
	}
	return nil, fmt.Errorf("there is no incident %q; choose from %s", name, strings.Join(names, ", "))
}

// List describes every incident, one a line.
func List() string {
	var b strings.Builder
	for _, in := range all {
		state := "off"
		if in.on.Load() {
			state = "on"
		}
		fmt.Fprintf(&b, "%-15s  %-3s  %s\n", in.name, state, in.summary)
	}
	return b.String()
}
