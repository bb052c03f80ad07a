package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type shop struct {
	catalog   *catalog
	prices    *prices
	inventory *inventory
	carts     *carts
	orders    *orderStore
	faults    *faults

	client     *http.Client
	gatewayURL string
	lastOrder  atomic.Int64
	gauges     []*eventpipe.Gauge
}

func newShop(faults *faults, client *http.Client, gatewayURL string) *shop {
	catalog := newCatalog(faults)
	s := &shop{
		catalog:    catalog,
		prices:     newPrices(catalog, faults),
		inventory:  newInventory(catalog, faults),
		carts:      newCarts(faults),
		orders:     newOrderStore(faults),
		faults:     faults,
		client:     client,
		gatewayURL: gatewayURL,
	}
	s.gauges = []*eventpipe.Gauge{
		eventpipe.NewGauge(provider, "stock.total", "items", func() float64 { return float64(s.inventory.total.Load()) }),
		eventpipe.NewGauge(provider, "db.busy", "connections", func() float64 { return float64(len(s.orders.busy)) }),
	}
	return s
}

func (s *shop) close() {
	for _, g := range s.gauges {
		g.Close()
	}
	s.client.CloseIdleConnections()
}

func (s *shop) register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler("/debug/diag/", http.StatusFound))
	mux.HandleFunc("GET /products/{sku}", s.serveProduct)
	mux.HandleFunc("GET /search", s.serveSearch)
	mux.HandleFunc("GET /quote", s.serveQuote)
	mux.HandleFunc("GET /stock/{sku}", s.serveStock)
	mux.HandleFunc("GET /report", s.serveReport)
	mux.HandleFunc("GET /cart/{user}", s.serveCart)
	mux.HandleFunc("GET /shipping", s.serveShipping)
	mux.HandleFunc("GET /orders", s.serveOrders)
	mux.HandleFunc("POST /checkout", s.serveCheckout)
	mux.HandleFunc("GET /loyalty", (&loyalty{faults: s.faults}).serveBalance)
	mux.HandleFunc("POST /offers", (&feed{faults: s.faults}).serveOffers)
}

// product finds the product of a request, or answers 404 and returns nil.
func (s *shop) product(w http.ResponseWriter, r *http.Request, sku string) *product {
	p := s.catalog.bySKU[sku]
	if p == nil {
		slog.InfoContext(r.Context(), "unknown product", "sku", sku)
		http.Error(w, "no such product; try hat-1", http.StatusNotFound)
	}
	return p
}

func reply(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has left
}
