package main

import (
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"
)

// gateway plays another company's payment service, on a port of its own.
type gateway struct {
	url     string
	server  *http.Server
	serving sync.WaitGroup
}

func startGateway(faults *faults) (*gateway, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	charge := func(w http.ResponseWriter, _ *http.Request) {
		delay := time.Duration(2+rand.IntN(4)) * time.Millisecond
		if faults.downstream.strikes() {
			delay = 300 * time.Millisecond
		}
		time.Sleep(delay)
		if rand.IntN(1000) == 0 { // too seldom to be a finding
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	g := &gateway{
		url:    "http://" + listener.Addr().String(),
		server: &http.Server{Handler: http.HandlerFunc(charge), ReadHeaderTimeout: 5 * time.Second},
	}
	// Should it stop early, checkouts fail and say why.
	g.serving.Go(func() { _ = g.server.Serve(listener) })
	return g, nil
}

func (g *gateway) close() {
	_ = g.server.Close()
	g.serving.Wait()
}
