// Host works in Go and in C, under diagpipe and under net/http/pprof. It prints its
// address, and ends when its standard input is closed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime/pprof"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/e2e/profiles/testdata/work"
)

/*
#cgo CFLAGS: -O1 -g
#include <pthread.h>
#include <unistd.h>
static volatile unsigned long total;
__attribute__((noinline)) void pack_blocks(long n) { while (n--) total = total * 31 + n; }
static void *worker(void *unused) { for (;;) { pack_blocks(10000000); usleep(20000); } return unused; }
static void start_worker(void) { pthread_t t; pthread_create(&t, 0, worker, 0); }
*/
import "C"

func main() {
	mux := http.DefaultServeMux
	d := diag.Mount(mux)
	defer d.Close()
	mux.HandleFunc("GET /fire", func(http.ResponseWriter, *http.Request) {})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go http.Serve(listener, diag.Middleware(mux))
	C.start_worker()
	go pprof.Do(context.Background(), pprof.Labels("tenant", "acme"), func(context.Context) {
		for x := uint64(1); ; {
			x = work.Run(x)
		}
	})
	fmt.Println(listener.Addr())
	io.Copy(io.Discard, os.Stdin)
}
