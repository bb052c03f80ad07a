// Host sets up one scene while nobody listens, then asks itself some questions and prints their findings.
//
//	host SCENE GOROUTINES QUESTION...
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var (
	mux     = http.NewServeMux()
	address string
	// kept stands for the rest of a program, which could still use what is put here.
	kept []any
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	diag.Mount(mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address = listener.Addr().String()
	go http.Serve(listener, diag.Middleware(mux))

	idle := make(chan int)
	kept = append(kept, idle)
	times(must(strconv.Atoi(os.Args[2])), func() {
		for range idle {
		}
	})
	scenes[os.Args[1]]()
	time.Sleep(time.Second) // the page comes later

	for _, question := range os.Args[3:] {
		response := must(http.Get("http://" + address + "/debug/diag/" + question + "?format=json&seconds=3"))
		var answer struct {
			Findings []struct{ Kind, Severity, Summary, Advice string }
			Notes    []string
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
			log.Fatal(response.Status, err)
		}
		fmt.Println(question, "notes:", answer.Notes)
		for _, f := range answer.Findings {
			fmt.Printf("%s [%s] %s: %s %s\n", question, f.Severity, f.Kind, f.Summary, f.Advice)
		}
	}
}

func times(n int, do func()) {
	for range n {
		go do()
	}
}

// call has n clients send a request to a handler, and wait with no goroutine of their own.
func call(n int, path string, handler http.HandlerFunc) {
	mux.Handle(path, handler)
	for range n {
		conn := must(net.Dial("tcp", address))
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: host\r\n\r\n", path)
		kept = append(kept, conn)
	}
}

// silentPeer returns a connection from which nothing will come.
func silentPeer() net.Conn {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	kept = append(kept, listener)
	return must(net.Dial("tcp", listener.Addr().String()))
}
