package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

type product struct {
	SKU   string  `json:"sku"`
	Name  string  `json:"name"`
	Price float64 `json:"price"`
}

// catalog never changes once made.
type catalog struct {
	products []*product
	bySKU    map[string]*product
	faults   *faults
}

var (
	kinds     = []string{"hat", "scarf", "boots", "jacket", "gloves", "socks", "belt", "sweater"}
	colours   = []string{"red", "navy", "olive", "grey", "black", "cream"}
	materials = []string{"wool", "leather", "cotton", "linen", "fleece"}
)

const productsPerKind = 120

func newCatalog(faults *faults) *catalog {
	c := &catalog{bySKU: map[string]*product{}, faults: faults}
	for _, kind := range kinds {
		for i := range productsPerKind {
			p := &product{
				SKU:   fmt.Sprintf("%s-%d", kind, i+1),
				Name:  colours[i%len(colours)] + " " + materials[i%len(materials)] + " " + kind,
				Price: float64(10 + len(kind)*4 + i%40),
			}
			c.products = append(c.products, p)
			c.bySKU[p.SKU] = p
		}
	}
	return c
}

func (s *shop) serveProduct(w http.ResponseWriter, r *http.Request) {
	p := s.product(w, r, r.PathValue("sku"))
	if p == nil {
		return
	}
	related, err := s.catalog.recommend(r.Context(), p)
	if err != nil {
		slog.WarnContext(r.Context(), "no recommendations", "sku", p.SKU, "error", err)
		http.Error(w, "recommendations timed out", http.StatusGatewayTimeout)
		return
	}
	reply(w, map[string]any{"product": p, "related": related})
}

func (c *catalog) recommend(ctx context.Context, p *product) ([]*product, error) {
	ctx, cancel := context.WithTimeout(ctx, 150*time.Millisecond)
	defer cancel()
	found := make(chan []*product, 1)
	go func() { found <- c.findRelated(p) }()
	select {
	case related := <-found:
		return related, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *catalog) findRelated(p *product) []*product {
	if c.faults.timeout.strikes() {
		time.Sleep(400 * time.Millisecond) // a model that is not in the cache
	}
	return c.rank(p.Name)[1:4]
}

func (s *shop) serveSearch(w http.ResponseWriter, r *http.Request) {
	words := r.FormValue("q")
	if len(words) > 100 {
		http.Error(w, "the search is too long", http.StatusBadRequest)
		return
	}
	if s.faults.overload.strikes() {
		s.catalog.rebuildIndex()
	}
	results := s.catalog.rank(words)[:10]
	searched.WriteContext(r.Context(), search{Words: words, Results: len(results)})
	reply(w, results)
}

// rebuildIndex starts far more work than there are CPUs, so that every other request has to queue for one.
func (c *catalog) rebuildIndex() {
	var workers sync.WaitGroup
	for range 12 * runtime.GOMAXPROCS(0) {
		workers.Go(func() { c.rankFor(time.Second) })
	}
	workers.Wait()
}

// rankFor keeps a CPU busy.
func (c *catalog) rankFor(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		for _, p := range c.products {
			editDistance("red wool hat", p.Name)
		}
	}
}

// rank orders the products by how near their names are to the words.
func (c *catalog) rank(words string) []*product {
	distances := make(map[*product]int, len(c.products))
	for _, p := range c.products {
		distances[p] = editDistance(strings.ToLower(words), p.Name)
	}
	return slices.SortedStableFunc(slices.Values(c.products), func(a, b *product) int {
		return cmp.Compare(distances[a], distances[b])
	})
}

// editDistance takes a b of fewer than 32 bytes, as the products' names are.
func editDistance(a, b string) int {
	var row [32]int
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
