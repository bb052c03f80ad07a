// Planted is a host that leaks on request, for the tests of /heap.
//
// It prints its URL, and then obeys lines on standard input until that is closed. It answers
// each with the number of bytes that it allocated:
//
//	KIND BYTES   keep about so many bytes, by one of the kinds in leaks.go or by "main"
//	drip BYTES   add so many to a global map every 10 ms
//	churn 0      begin to change the heap as fast as it can
//	plugin PATH  load a plugin, if built with the tag plugins
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var loadPlugin func(path string) error

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	diag.Mount(mux)
	go http.Serve(listener, mux) //nolint:errcheck // it serves until the process ends
	fmt.Printf("http://%s/debug/diag\n", listener.Addr())

	cache := newPageCache()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		command, argument, _ := strings.Cut(lines.Text(), " ")
		bytes, _ := strconv.Atoi(argument)
		switch command {
		case "main":
			bytes = cache.fill(bytes)
		case "drip":
			go drip(bytes)
		case "churn":
			churn()
		case "plugin":
			if err := loadPlugin(argument); err != nil {
				log.Fatal(err)
			}
		default:
			bytes = leaks[command](bytes)
		}
		runtime.GC()
		fmt.Println(bytes)
	}
}

var dripped = map[int]*Job{}

func drip(bytes int) {
	start := time.Now()
	for range time.Tick(10 * time.Millisecond) {
		for len(dripped) < int(time.Since(start)/(10*time.Millisecond)) { // it catches up on a busy machine
			dripped[len(dripped)] = &Job{make([]byte, bytes)}
		}
	}
}
