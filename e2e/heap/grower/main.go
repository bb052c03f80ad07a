//go:build linux && cgo

// Grower is a host with one habit, which its argument names. It prints its URL once that is under
// way, and runs until standard input is closed.
package main

import (
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	_ "modernc.org/sqlite"
)

const kib, mib = 1 << 10, 1 << 20

// habits each return what to do 100 times a second.
var habits = map[string]func() func(i int){
	"malloc":          func() func(int) { return func(int) { validate(); encode(40 * kib) } },
	"large-malloc":    func() func(int) { return func(int) { validate(); decode(256 * kib) } },
	"malloc-and-free": func() func(int) { encode(64 * mib); return func(int) { validate() } },
	"mmap":            func() func(int) { return func(int) { validate(); mapBuffer(64*kib, syscall.MAP_PRIVATE) } },
	"shared":          func() func(int) { return func(int) { mapBuffer(64*kib, syscall.MAP_SHARED) } },
	"file-mappings":   func() func(int) { f := index(4 * kib); return func(int) { mapIndex(f, 4*kib) } },
	"sqlite":          func() func(int) { return func(int) { lookUp(false) } },
	"sqlite-dropped":  func() func(int) { return func(int) { lookUp(true) } },
	"read-mapped-file": func() func(int) {
		data := mapIndex(index(1024*mib), 1024*mib)
		return func(i int) {
			for at := range 32 {
				sum += data[(i*32+at)*4*kib%len(data)]
			}
		}
	},
	"touch-go-heap": func() func(int) {
		stopCollecting()
		return func(i int) { touch(ballast[i*128*kib%len(ballast):][:128*kib]) }
	},
	"slow-leak": func() func(int) {
		for i := range 2000 { // it has run for a while
			remember(-1 - i)
		}
		stopCollecting()
		return func(i int) { remember(i); scratch = make([]byte, 32*kib) }
	},
	"full-cache": func() func(int) {
		for i := range 1000 {
			remember(i)
		}
		stopCollecting()
		return func(i int) { remember(i % 1000); remember((i + 500) % 1000); remember((i + 250) % 1000) }
	},
	"garbage":          makeGarbage,
	"garbage-unwalked": makeGarbage,
	"some-of-each": func() func(int) {
		for range 256 {
			decode(512 * kib)
			mapBuffer(512*kib, syscall.MAP_PRIVATE)
		}
		for range 4096 {
			encode(16 * kib)
		}
		startThreads(8)
		return func(int) {}
	},
}

var (
	seen             = map[int][]byte{}
	ballast, scratch []byte //nolint:unused // written, so that the work is not optimized away
	sum              byte   //nolint:unused // written, so that the work is not optimized away
)

func main() {
	var options []diag.Option
	if strings.HasSuffix(os.Args[1], "-unwalked") {
		options = append(options, diag.WithoutHeapWalk())
	}
	mux, listener := http.NewServeMux(), must(net.Listen("tcp", "127.0.0.1:0"))
	diag.Mount(mux, options...)
	go http.Serve(listener, mux) //nolint:errcheck // it serves until the process ends

	step, began := habits[os.Args[1]](), time.Now()
	go func() {
		for i := 0; ; i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * 10 * time.Millisecond)))
			if step(i); i == 50 {
				fmt.Printf("http://%s/debug/diag\n", listener.Addr())
			}
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stopCollecting makes the heap so large that the next collection is minutes away.
func stopCollecting() {
	ballast = make([]byte, 512*mib)
	runtime.GC()
	debug.FreeOSMemory()
}

func makeGarbage() func(int) {
	stopCollecting()
	return func(int) { scratch = make([]byte, 64*kib) }
}

//go:noinline
func remember(key int) { seen[key] = make([]byte, 6*kib) }

func touch(b []byte) {
	for i := 0; i < len(b); i += kib {
		b[i] = 1
	}
}

func mapBuffer(size, flags int) {
	touch(must(syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|flags)))
}

func index(size int64) *os.File {
	f := must(os.Create(filepath.Join(os.TempDir(), "index")))
	must(0, f.Truncate(size))
	return f
}

func mapIndex(f *os.File, size int) []byte {
	return must(syscall.Mmap(int(f.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED))
}

var database = must(sql.Open("sqlite", ":memory:"))

// lookUp fills a scratch table, in memory that SQLite maps for itself.
func lookUp(drop bool) {
	must(database.Exec("create table if not exists scratch (data); insert into scratch values (zeroblob(50000))"))
	if drop {
		must(database.Exec("drop table scratch"))
	}
}
