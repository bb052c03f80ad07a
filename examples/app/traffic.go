package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// maxCustomers bounds the requests in flight, however slow the shop gets.
const maxCustomers = 64

// sendTraffic visits the shop until ctx ends. Customers arrive at random and do
// not wait for one another, so a slow request builds a queue, as it would for real.
func sendTraffic(ctx context.Context, url string, perSecond uint) {
	if perSecond == 0 {
		<-ctx.Done()
		return
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxCustomers}}
	defer client.CloseIdleConnections()
	var visits sync.WaitGroup
	defer visits.Wait()
	inside := make(chan struct{}, maxCustomers)

	start := time.Now()
	for next := start; ; {
		tide := 1 + 0.2*math.Sin(time.Since(start).Seconds()/6)
		next = next.Add(time.Duration(rand.ExpFloat64() / (float64(perSecond) * tide) * float64(time.Second)))
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		}
		select {
		case inside <- struct{}{}:
			visits.Go(func() {
				visit(ctx, client, url)
				<-inside
			})
		default: // The shop is full, and this customer leaves.
		}
	}
}

func visit(ctx context.Context, client *http.Client, url string) {
	method, path := nextVisit()
	if request, err := http.NewRequestWithContext(ctx, method, url+path, nil); err == nil {
		_, _ = send(client, request) // The shop records its own failures.
	}
}

func nextVisit() (method, path string) {
	sku := fmt.Sprintf("%s-%d", pick(kinds), 1+rand.IntN(productsPerKind))
	switch n := rand.IntN(100); {
	case n < 1:
		return http.MethodGet, "/loyalty"
	case n < 2:
		return http.MethodPost, "/offers"
	case n < 35:
		return http.MethodGet, "/quote?sku=" + sku
	case n < 45:
		return http.MethodGet, "/products/" + sku
	case n < 55:
		return http.MethodGet, "/search?q=" + pick(colours) + "+" + pick(kinds)
	case n < 65:
		return http.MethodGet, "/stock/" + sku
	case n < 77:
		return http.MethodGet, fmt.Sprint("/cart/", rand.IntN(customers))
	case n < 85:
		return http.MethodGet, "/orders"
	case n < 90:
		return http.MethodGet, "/shipping"
	case n < 94:
		return http.MethodGet, "/report"
	}
	return http.MethodPost, "/checkout?sku=" + sku
}

func pick(words []string) string { return words[rand.IntN(len(words))] }
