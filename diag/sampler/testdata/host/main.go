// Host is a program to profile from outside. It prints its address, and works
// until its standard input is closed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/pprof"

	"github.com/diagpipe/diagpipe/diag"
)

var result uint64

func mix(x uint64) uint64 {
	return (x*6364136223846793005 + 1) % (x | 7) // the hot line
}

//go:noinline
func crunch() {
	x := result
	for i := range uint64(10_000_000) {
		x = mix(x + i)
	}
	result = x
}

// foreign starts work in C, in a build with cgo.
var foreign = func() {}

func main() {
	mux := http.NewServeMux()
	d := diag.Mount(mux)
	defer d.Close()
	mux.HandleFunc("GET /crunch/{id}", func(_ http.ResponseWriter, r *http.Request) {
		pprof.Do(r.Context(), pprof.Labels("tenant", "acme"), func(context.Context) { crunch() })
	})
	mux.HandleFunc("GET /foreign", func(http.ResponseWriter, *http.Request) { foreign() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go http.Serve(listener, diag.Middleware(mux))
	fmt.Println(listener.Addr())
	io.Copy(io.Discard, os.Stdin)
}
