package main

import (
	"log"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

var orders int

// onOrder stalls at every twentieth message.
func onOrder(m *nats.Msg) {
	if orders++; orders%20 == 0 {
		time.Sleep(200 * time.Millisecond)
	}
	_ = m.Respond(nil)
}

func init() {
	scenes["nats-subscriber"] = func() func() {
		s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true}))
		if s.Start(); !s.ReadyForConnections(time.Minute) {
			log.Fatal("nats-server did not start")
		}
		client := must(nats.Connect(s.ClientURL(), nats.Timeout(time.Minute)))
		must(client.Subscribe("orders", onOrder))
		return func() { must(client.Request("orders", nil, time.Minute)) }
	}
}
