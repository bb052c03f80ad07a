package main

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const fullShelf = 8

type inventory struct {
	faults *faults
	total  atomic.Int64 // apart from the lock, so that its gauge never waits

	mu   sync.RWMutex
	left map[string]int
}

func newInventory(catalog *catalog, faults *faults) *inventory {
	inv := &inventory{faults: faults, left: map[string]int{}}
	for i, p := range catalog.products {
		inv.left[p.SKU] = 3 + i%fullShelf
		inv.total.Add(int64(inv.left[p.SKU]))
	}
	return inv
}

func (s *shop) serveStock(w http.ResponseWriter, r *http.Request) {
	if p := s.product(w, r, r.PathValue("sku")); p != nil {
		reply(w, stockLevel{SKU: p.SKU, Left: s.inventory.checkStock(p.SKU)})
	}
}

func (s *shop) serveReport(w http.ResponseWriter, _ *http.Request) {
	reply(w, s.inventory.report())
}

func (inv *inventory) checkStock(sku string) int {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.left[sku]
}

// reserveStock takes items off the shelf, and fills it again when few are left.
func (inv *inventory) reserveStock(ctx context.Context, sku string, quantity int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	change := -quantity
	if left := inv.left[sku] - quantity; left < 3 {
		stockLow.WriteContext(ctx, stockLevel{SKU: sku, Left: left})
		change += fullShelf
	}
	inv.left[sku] += change
	inv.total.Add(int64(change))
}

func (inv *inventory) report() map[string]int {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if inv.faults.rwlock.strikes() {
		archiveReport()
	}
	return maps.Clone(inv.left)
}

// archiveReport stands for a slow upload, made with the read lock held.
func archiveReport() {
	time.Sleep(300 * time.Millisecond)
}
