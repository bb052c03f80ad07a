package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// A fault is one way for the shop to be slow.
type fault struct {
	name, summary string
	oneIn         uint64 // it strikes once in this many chances

	on      atomic.Bool
	chances atomic.Uint64
}

// strikes reports whether this call is one of the unlucky ones.
func (f *fault) strikes() bool {
	return f.on.Load() && f.chances.Add(1)%f.oneIn == 0
}

// faults is the value of the -fault flag, and serves /faults.
type faults struct {
	lock, shard, rwlock, spin, fanout, downstream, pool, overload, timeout, job, deadlock, feed *fault

	all []*fault
}

func newFaults() *faults {
	fs := &faults{}
	add := func(name string, oneIn uint64, summary string) *fault {
		f := &fault{name: name, oneIn: oneIn, summary: summary}
		fs.all = append(fs.all, f)
		return f
	}
	fs.lock = add("lock", 200, "GET /quote: a request sleeps under the mutex that all quotes need")
	fs.shard = add("shard", 60, "GET /cart/{user}: one of two mutexes locked on the same line is held too long")
	fs.rwlock = add("rwlock", 20, "GET /stock/{sku}: a slow reader holds up a writer, and the readers behind it")
	fs.spin = add("spin", 150, "GET /quote: a request burns CPU under the mutex")
	fs.fanout = add("fanout", 10, "GET /shipping: one of three goroutines is slow")
	fs.downstream = add("downstream", 10, "POST /checkout: the payment service is slow")
	fs.pool = add("pool", 2, "GET /orders: slow queries use up a pool of connections")
	fs.overload = add("overload", 100, "GET /search: at times there is far more work than CPUs")
	fs.timeout = add("timeout", 20, "GET /products/{sku}: recommendations miss their deadline")
	fs.job = add("job", 3, "the Restock job: it waits for a slow supplier under the lock that the Audit job needs")
	fs.deadlock = add("deadlock", 1, "GET /loyalty: two locks are taken in opposite orders, and only a restart ends that")
	fs.feed = add("feed", 1, "POST /offers: it writes under a mutex to a partner that has stopped reading")
	return fs
}

// Set switches on the faults of a list.
func (fs *faults) Set(names string) error {
	for name := range strings.SplitSeq(names, ",") {
		f, err := fs.find(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		f.on.Store(true)
	}
	return nil
}

// String returns the flag's default, which is no fault.
func (fs *faults) String() string { return "" }

func (fs *faults) find(name string) (*fault, error) {
	var names []string
	for _, f := range fs.all {
		if f.name == name {
			return f, nil
		}
		names = append(names, f.name)
	}
	return nil, fmt.Errorf("there is no fault %q; choose from %s", name, strings.Join(names, ", "))
}

func (fs *faults) help() string {
	var lines []string
	for _, f := range fs.all {
		lines = append(lines, fmt.Sprintf("%-10s  %s", f.name, f.summary))
	}
	return strings.Join(lines, "\n")
}

func (fs *faults) register(mux *http.ServeMux) {
	mux.HandleFunc("GET /faults", func(w http.ResponseWriter, _ *http.Request) {
		for _, f := range fs.all {
			f.print(w)
		}
	})
	mux.HandleFunc("PUT /faults/{name}", fs.serveSwitch)
	mux.HandleFunc("DELETE /faults/{name}", fs.serveSwitch)
}

func (fs *faults) serveSwitch(w http.ResponseWriter, r *http.Request) {
	f, err := fs.find(r.PathValue("name"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	f.on.Store(r.Method == http.MethodPut)
	f.print(w)
}

func (f *fault) print(w io.Writer) {
	state := "off"
	if f.on.Load() {
		state = "on"
	}
	_, _ = fmt.Fprintf(w, "%-10s  %-3s  %s\n", f.name, state, f.summary)
}
