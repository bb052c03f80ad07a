package main

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

type prices struct {
	catalog *catalog
	faults  *faults

	mu   sync.Mutex
	rate float64 // from the catalog's currency to the customer's
}

func newPrices(catalog *catalog, faults *faults) *prices {
	return &prices{catalog: catalog, faults: faults, rate: 1}
}

func (s *shop) serveQuote(w http.ResponseWriter, r *http.Request) {
	if p := s.product(w, r, r.FormValue("sku")); p != nil {
		reply(w, map[string]any{"sku": p.SKU, "price": s.prices.lookupPrice(r.Context(), p)})
	}
}

func (ps *prices) lookupPrice(ctx context.Context, p *product) float64 {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.faults.lock.strikes() {
		ps.refreshRates(ctx)
	}
	if ps.faults.spin.strikes() {
		ps.recomputeDiscounts()
	}
	return math.Round(p.Price*ps.rate*100) / 100
}

// refreshRates stands for a call to a slow service, made with the lock held.
func (ps *prices) refreshRates(ctx context.Context) {
	slog.InfoContext(ctx, "exchange rates are stale, refreshing")
	time.Sleep(150 * time.Millisecond)
	ps.rate = 0.95 + rand.Float64()/10
}

// recomputeDiscounts stands for a long computation, made with the lock held.
func (ps *prices) recomputeDiscounts() {
	ps.catalog.rankFor(120 * time.Millisecond)
}
