package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// visits is the shop's own traffic: a route, how often it is asked, and how many times at once.
var visits = []struct {
	route    string
	interval time.Duration
	together int
}{
	{"GET /orders/{id}", 100 * time.Millisecond, 1},
	{"GET /authors/{id}", 100 * time.Millisecond, 1},
	{"GET /books/{id}", 100 * time.Millisecond, 1},
	{"GET /stock/{id}", 50 * time.Millisecond, 1},
	{"POST /reserve", 50 * time.Millisecond, 1},
	{"POST /restock", time.Second, 1},
	{"GET /sales", 40 * time.Millisecond, 1},
	{"GET /export", time.Second, 2},
	{"GET /balance", 40 * time.Millisecond, 1},
	{"GET /statement", time.Second, 2},
	{"POST /refund", 400 * time.Millisecond, 1},
	{"GET /bestsellers", 125 * time.Millisecond, 1},
	{"POST /covers", 50 * time.Millisecond, 1},
	{"POST /vouchers", 200 * time.Millisecond, 1},
	{"POST /labels", 200 * time.Millisecond, 1},
	{"GET /search", 50 * time.Millisecond, 1},
	{"GET /suggest", 40 * time.Millisecond, 1},
	{"GET /messages", 700 * time.Millisecond, 1},
	{"GET /arrivals", 1500 * time.Millisecond, 1},
}

// maxWaiting is how many visitors wait for one route before the next ones stay away.
const maxWaiting = 32

// sendTraffic visits the shop at url until ctx ends.
func sendTraffic(ctx context.Context, url string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	var visitors sync.WaitGroup
	for _, v := range visits {
		waiting := make(chan struct{}, maxWaiting)
		visitors.Go(func() {
			time.Sleep(rand.N(min(v.interval, 200*time.Millisecond))) // so that the routes are out of step
			every(ctx, v.interval, func(ctx context.Context) {
				for range min(v.together, maxWaiting-len(waiting)) {
					waiting <- struct{}{}
					visitors.Go(func() {
						visit(ctx, client, url, v.route)
						<-waiting
					})
				}
			})
		})
	}
	visitors.Wait()
}

// visit asks for one page. Like most visitors, it tells nobody if that fails.
func visit(ctx context.Context, client *http.Client, url, route string) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(ctx, method, url+strings.Replace(path, "{id}", strconv.Itoa(1+rand.N(20)), 1), nil)
	if err != nil {
		return
	}
	if response, err := client.Do(r); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}
