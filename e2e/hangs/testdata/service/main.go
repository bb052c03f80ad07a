// This program is a small service that hangs, or does not, in the way that its argument names.
// It writes its address to standard output, and mounts diagpipe only when GET /mount asks for that.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// scenes has functions that set a scene up, and return what each request to /work does.
var scenes = map[string]func() func(){}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// deafPeer returns a connection whose other end neither reads nor writes.
func deafPeer() net.Conn {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	peers = append(peers, must(net.Dial("tcp", l.Addr().String())))
	return must(l.Accept())
}

var peers []net.Conn // keeps them open

type node struct{ next *node }

func main() {
	var options []diag.Option
	var heap *node
	switch os.Getenv("VARIANT") {
	case "no-walk":
		options = append(options, diag.WithoutHeapWalk())
	case "large-heap":
		options = append(options, diag.WithMemoryLimit(16<<20))
		for range 20_000_000 {
			heap = &node{heap}
		}
	}
	work, mux := scenes[os.Args[1]](), http.NewServeMux()
	var begun atomic.Int64
	mux.HandleFunc("GET /work", func(http.ResponseWriter, *http.Request) {
		begun.Add(1)
		work()
	})
	mux.HandleFunc("GET /mount", func(_ http.ResponseWriter, r *http.Request) {
		for after := must(strconv.ParseInt(r.FormValue("after"), 10, 64)); begun.Load() < after; {
			time.Sleep(10 * time.Millisecond)
		}
		diag.Mount(mux, options...)
	})
	server := httptest.NewUnstartedServer(diag.Middleware(mux))
	if os.Getenv("VARIANT") == "undeclared" {
		server.Config.Handler = mux
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends
	runtime.KeepAlive(heap)
}
