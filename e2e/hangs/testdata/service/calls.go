package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
)

func init() {
	scenes["call-under-lock"] = func() func() {
		l := must(net.Listen("tcp", "127.0.0.1:0")) // it never accepts, so nothing answers
		t := &tokens{from: l}
		return t.refresh
	}
	scenes["open-bodies"] = func() func() {
		peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") }))
		client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 2}}
		return func() { ping(client, peer.URL) }
	}
}

type tokens struct {
	mu   sync.Mutex
	from net.Listener
}

func (t *tokens) refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = must(http.Get("http://" + t.from.Addr().String())).Body.Close()
}

func ping(client *http.Client, url string) { must(client.Get(url)) }
