//go:build linux && cgo

package main

/*
#include <pthread.h>
static volatile int *nowhere;
static void fault(void) { *nowhere = 1; }
static void *faultThere(void *unused) { fault(); return unused; }
static void faultOnThread(void) { pthread_t t; pthread_create(&t, 0, faultThere, 0); pthread_join(t, 0); }
*/
import "C"

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var routes = map[string]http.HandlerFunc{
	"/ok": func(http.ResponseWriter, *http.Request) {},
	"/wait": func(_ http.ResponseWriter, r *http.Request) {
		logger.InfoContext(r.Context(), "waiting for stock", "item", 7)
		select {}
	},
	"/innocent": func(http.ResponseWriter, *http.Request) {
		close(innocentBegan)
		select {}
	},
	"/panic":     func(http.ResponseWriter, *http.Request) { explode() },
	"/goroutine": func(http.ResponseWriter, *http.Request) { go explode(); select {} },
	"/late":      func(http.ResponseWriter, *http.Request) { go func() { <-innocentBegan; explode() }() },
	"/main":      onMain(explode),
	"/job": func(_ http.ResponseWriter, r *http.Request) {
		go func() {
			_, job := diag.StartJob(r.Context(), "Reindex")
			defer job.End()
			explode()
		}()
		select {}
	},
	"/map":       writeMap,
	"/overflow":  func(http.ResponseWriter, *http.Request) { debug.SetMaxStack(1 << 20); recurse(0) },
	"/oom":       func(http.ResponseWriter, *http.Request) { limitAddressSpace(); leak(16<<20, 0) },
	"/oom-once":  func(http.ResponseWriter, *http.Request) { limitAddressSpace(); allocateOnce(8 << 30) },
	"/c":         func(http.ResponseWriter, *http.Request) { C.fault() },
	"/c-thread":  func(http.ResponseWriter, *http.Request) { C.faultOnThread() },
	"/slow-leak": func(http.ResponseWriter, *http.Request) { go collectOften(); go leak(128<<10, 10*time.Millisecond) },
	"/fast-leak": func(http.ResponseWriter, *http.Request) { debug.SetGCPercent(-1); go leak(2<<20, 10*time.Millisecond) },
	"/huge":      func(http.ResponseWriter, *http.Request) { debug.SetGCPercent(-1); allocateOnce(1 << 30) },
	"/exit":      func(http.ResponseWriter, *http.Request) { os.Exit(3) },
	"/error":     func(http.ResponseWriter, *http.Request) { logger.Error("the cache is down") },
	"/errors":    func(http.ResponseWriter, *http.Request) { go logErrorsOften() },
	"/locked":    func(http.ResponseWriter, *http.Request) { neverUnlocked.Lock() },
}

var (
	innocentBegan = make(chan struct{})
	stock         = map[int]int{}
	neverUnlocked sync.Mutex
	kept          [][]byte
)

func explode() { panic("the cart is nil") }

// writeMap needs two requests at once.
func writeMap(http.ResponseWriter, *http.Request) {
	for i := 0; ; i++ {
		stock[i%1000] = i
	}
}

func recurse(depth int) {
	if stock[0] = depth; depth >= 0 {
		recurse(depth + 1)
	}
}

// leak never touches its pages, so it takes little real memory. It stops at 4 GiB.
func leak(size int, pause time.Duration) {
	for range 4 << 30 / size {
		kept = append(kept, make([]byte, size))
		time.Sleep(pause)
	}
}

func allocateOnce(size int) { kept = append(kept, make([]byte, size)) }

func collectOften() {
	for range time.Tick(200 * time.Millisecond) {
		runtime.GC()
	}
}

func limitAddressSpace() {
	var pages uint64
	text, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(text), &pages)
	}
	if limit := pages*uint64(os.Getpagesize()) + 500<<20; err == nil {
		err = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
	}
	if err != nil {
		log.Fatal(err)
	}
}
