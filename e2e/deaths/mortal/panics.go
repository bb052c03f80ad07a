//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"time"

	"github.com/sourcegraph/conc"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
)

const dsn = "postgres://shop:hunter2@db.invalid/shop?sslpassword=hunter3"

// panics run on main's goroutine, which closes the server once they are over.
var panics = map[string]func(){
	"/worker":      func() { besideWorker(explode, func() {}) },
	"/worker-slow": func() { besideWorker(explode, func() { <-closed }) },
	"/worker-deep": func() { besideWorker(explode, func() { below(400, func() { <-closed }) }) },
	"/worker-crowd": func() {
		for range 6000 {
			go func() { select {} }()
		}
		besideWorker(explode, func() { <-closed })
	},
	"/worker-recovers": func() {
		var done sync.WaitGroup
		done.Add(1)
		go func() {
			defer func() { <-closed; _ = recover() }()
			defer done.Done()
			explode()
		}()
		done.Wait()
	},
	"/deep-and-sound": func() {
		parked := make(chan struct{})
		go below(400, func() { close(parked); select {} })
		<-parked
	},
	"/again": func() {
		defer func() { panic(recover()) }()
		explode()
	},
	"/another": func() {
		defer func() { panic("the rollback failed") }()
		explode()
	},
	"/wait-group": func() {
		var group sync.WaitGroup
		group.Go(explode)
		group.Wait()
	},
	"/errgroup": func() {
		var group errgroup.Group
		group.Go(func() error { explode(); return nil })
		_, linger = group.Wait(), time.Hour
	},
	"/singleflight":      func() { _, _, _ = new(singleflight.Group).Do("", func() (any, error) { explode(); return 0, nil }) },
	"/singleflight-chan": func() { <-new(singleflight.Group).DoChan("", func() (any, error) { explode(); return 0, nil }) },
	"/conc":              func() { inConc(explode) },
	"/conc-twice":        func() { inConc(func() { inConc(explode) }) },
	"/by-hand": func() {
		carried := make(chan error)
		go func() {
			defer func() { carried <- fmt.Errorf("%v: %s", recover(), debug.Stack()) }()
			explode()
		}()
		panic(<-carried)
	},
	"/dump": func() {
		var parked sync.WaitGroup
		for range 200 {
			parked.Add(1)
			go below(40, func() { parked.Done(); select {} })
		}
		parked.Wait()
		debug.SetTraceback("all")
		explode()
	},
	"/zeros":  func() { reject(string(make([]byte, 100))) },
	"/long":   func() { reject(strings.Repeat("x", 3<<20)) },
	"/lines":  func() { inConc(func() { reject(strings.Repeat(strings.Repeat("x", 999)+"\n", 3000)) }) },
	"/secret": func() { reject(dsn + " " + strings.Repeat("x ", 1000) + dsn) },

	"/secret-alone":   func() { reject(dsn) },
	"/secret-carried": func() { inConc(func() { reject(dsn) }) },
	"/secret-label": func() {
		_ = os.Setenv("GODEBUG", "tracebacklabels=1")
		pprof.Do(context.Background(), pprof.Labels("token", "hunter4"), func(context.Context) {
			go reject(dsn)
			select {}
		})
	},
}

// closed is closed once the server is.
var closed = make(chan struct{})

func onMain(fn func()) http.HandlerFunc {
	return func(http.ResponseWriter, *http.Request) { inMain <- fn; select {} }
}

// besideWorker returns as soon as a worker has begun to panic. The worker then runs rest.
func besideWorker(work, rest func()) {
	var done sync.WaitGroup
	done.Add(1)
	go func() {
		defer rest()
		defer done.Done()
		work()
	}()
	done.Wait()
	linger = time.Hour
}

func below(depth int, fn func()) {
	if depth == 0 {
		fn()
		return
	}
	below(depth-1, fn)
}

func inConc(fn func()) {
	var group conc.WaitGroup
	group.Go(fn)
	group.Wait()
}

func reject(packet string) { panic("bad packet: " + packet) }
