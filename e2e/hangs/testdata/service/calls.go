package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"golang.org/x/sync/singleflight"
)

func init() {
	scenes["call-under-lock"] = func() func() { return newTokens().refresh }
	scenes["shared-call"] = func() func() { return newTokens().share }
	scenes["open-bodies"] = func() func() {
		peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") }))
		client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 2}}
		return func() { ping(client, peer.URL) }
	}
}

type tokens struct {
	mu   sync.Mutex
	once singleflight.Group
	from net.Listener // it never accepts, so nothing answers
}

func newTokens() *tokens { return &tokens{from: must(net.Listen("tcp", "127.0.0.1:0"))} }

func (t *tokens) fetch() (any, error) { return http.Get("http://" + t.from.Addr().String()) }

func (t *tokens) share() { _, _, _ = t.once.Do("token", t.fetch) }

func (t *tokens) refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	must(t.fetch())
}

func ping(client *http.Client, url string) { must(client.Get(url)) }
