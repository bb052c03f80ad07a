package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"
)

// orderStore stands for a database behind a pool of two connections.
type orderStore struct {
	faults *faults
	busy   chan struct{} // holds a token for each connection in use
}

func newOrderStore(faults *faults) *orderStore {
	return &orderStore{faults: faults, busy: make(chan struct{}, 2)}
}

func (db *orderStore) acquireConnection() { db.busy <- struct{}{} }
func (db *orderStore) releaseConnection() { <-db.busy }

func (db *orderStore) queryOrders() {
	db.acquireConnection()
	defer db.releaseConnection()
	if db.faults.pool.strikes() {
		scanAllOrders()
	}
	time.Sleep(time.Millisecond)
}

// scanAllOrders stands for a query that has lost its index.
func scanAllOrders() { time.Sleep(160 * time.Millisecond) }

func (s *shop) serveOrders(w http.ResponseWriter, _ *http.Request) {
	s.orders.queryOrders()
	reply(w, map[string]int64{"orders": s.lastOrder.Load()})
}

func (s *shop) serveCheckout(w http.ResponseWriter, r *http.Request) {
	p := s.product(w, r, r.FormValue("sku"))
	if p == nil {
		return
	}
	quantity := 1 + rand.IntN(3)
	o := order{ID: s.lastOrder.Add(1), SKU: p.SKU, Quantity: quantity, Total: p.Price * float64(quantity)}
	if err := s.checkout(r.Context(), o); err != nil {
		slog.WarnContext(r.Context(), "checkout failed", "order", o.ID, "error", err)
		http.Error(w, "the payment failed", http.StatusBadGateway)
		return
	}
	reply(w, o)
}

func (s *shop) checkout(ctx context.Context, o order) error {
	ctx, span := checkingOut.Start(ctx, o)
	defer span.End()
	slog.DebugContext(ctx, "charging card", "order", o.ID, "total", o.Total)
	if err := s.chargeCard(ctx); err != nil {
		span.Fail(err)
		return err
	}
	s.inventory.reserveStock(ctx, o.SKU, o.Quantity)
	orderPlaced.WriteContext(ctx, o)
	return nil
}

func (s *shop) chargeCard(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.gatewayURL+"/charge", nil)
	if err != nil {
		return err
	}
	status, err := send(s.client, request)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("the payment service answered %d", status)
	}
	return err
}

// send makes a request, reads the answer to its end and returns its status.
func send(client *http.Client, request *http.Request) (int, error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
