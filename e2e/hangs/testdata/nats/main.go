// Command nats is nats-server, unmodified, with the one import. It prints the address that it listens on.
package main

import (
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	_ "github.com/diagpipe/diagpipe/diag/auto"
)

func main() {
	// By default it drops a stalled subscriber after 10 s or 64 MiB, which a slow machine could reach before it is asked.
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, WriteDeadline: time.Hour, MaxPending: 1 << 30})
	if err != nil {
		log.Fatal(err)
	}
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		log.Fatal("the server did not start")
	}
	fmt.Println(s.Addr())
	s.WaitForShutdown()
}
