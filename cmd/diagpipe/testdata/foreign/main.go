// This program wrote the files beside it, each with the release of Go in its name:
//
//	go run -trimpath main.go go1.22
//
// For two and a half seconds three goroutines wait for a lock whose holder never comes back, and one spins.
package main

import (
	"compress/gzip"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"sync"
	"time"
)

var (
	ledger sync.Mutex
	kept   [][]byte
)

func refund(approved chan bool) {
	ledger.Lock()
	defer ledger.Unlock()
	<-approved
}

func charge() {
	ledger.Lock()
	defer ledger.Unlock()
}

func spin[T any](jobs chan T) {
	for {
		select {
		case <-jobs:
			return
		default:
		}
	}
}

func remember() { kept = append(kept, make([]byte, 8<<20)) }

func create(name string) *os.File {
	f, err := os.Create(os.Args[1] + name)
	if err != nil {
		panic(err)
	}
	return f
}

func main() {
	runtime.SetBlockProfileRate(1)
	packed := gzip.NewWriter(create(".trace.gz"))
	defer packed.Close()
	pprof.StartCPUProfile(create(".cpu.pb.gz"))
	defer pprof.StopCPUProfile()
	trace.Start(packed)
	defer trace.Stop()

	go refund(make(chan bool))
	time.Sleep(50 * time.Millisecond)
	for i := 0; i < 3; i++ {
		go charge()
	}
	go spin(make(chan int))
	remember()
	runtime.GC()
	<-time.After(2500 * time.Millisecond)
	for _, name := range []string{"heap", "allocs", "goroutine", "block"} {
		pprof.Lookup(name).WriteTo(create("."+name+".pb.gz"), 0)
	}
	pprof.Lookup("goroutine").WriteTo(create(".dump.txt"), 2)
}
