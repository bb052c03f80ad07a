// Outsider serves messages from a queue of its own, and declares them as requests
// through the public API. They queue for a mutex that is held during a slow call.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type message struct{ Offset int }

var (
	provider = eventpipe.NewProvider("Queue")
	messages = eventpipe.NewRequest[message](provider, "Message", eventpipe.Options{})
	flushes  = eventpipe.NewCall[struct{}](provider, "Flush", eventpipe.Options{})

	ledger sync.Mutex
)

func consume(offset int) {
	ctx, span := messages.Start(context.Background(), eventpipe.Work{Name: "payments.settled", System: "queue"}, message{offset})
	defer span.End()
	post(ctx, offset)
}

func post(ctx context.Context, offset int) {
	ledger.Lock()
	defer ledger.Unlock()
	if offset%50 == 0 {
		flush(ctx)
	}
}

func flush(ctx context.Context) {
	_, span := flushes.Start(ctx, eventpipe.Work{Name: "FLUSH", System: "Vault"}, struct{}{})
	defer span.End()
	time.Sleep(400 * time.Millisecond)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	defer diag.Mount(mux).Close()
	go http.Serve(listener, mux)
	fmt.Printf("http://%s\n", listener.Addr())
	for offset := 0; ctx.Err() == nil; offset++ {
		go consume(offset)
		time.Sleep(20 * time.Millisecond)
	}
}
