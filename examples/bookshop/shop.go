package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"example.com/bookshop/incident"
	"example.com/bookshop/store"
	"example.com/bookshop/warehouse"
)

// shop holds the handlers, and what they call.
type shop struct {
	log          *zap.Logger
	store        *store.Store
	ledger       *store.Ledger
	redis        *redis.Client
	warehouse    warehouse.Client
	warehouseURL string
	client       *http.Client
	covers       chan cover
}

func (s *shop) register(mux *http.ServeMux) {
	for pattern, answer := range map[string]func(ctx context.Context, id int) (int, error){
		"GET /orders/{id}":  s.order,
		"GET /authors/{id}": s.author,
		"GET /books/{id}":   s.book,
		"GET /stock/{id}":   s.stock,
		"POST /reserve":     s.reserve,
		"POST /restock":     s.restock,
		"GET /sales":        s.sales,
		"GET /export":       s.export,
		"GET /balance":      s.balance,
		"GET /statement":    s.statement,
		"POST /refund":      s.refund,
		"GET /bestsellers":  s.bestsellers,
		"POST /covers":      s.cover,
		"POST /vouchers":    vouchers.redeem,
		"POST /labels":      labels.print,
		"GET /search":       search,
		"GET /suggest":      suggest,
	} {
		mux.HandleFunc(pattern, s.handler(answer))
	}
	mux.HandleFunc("GET /messages", s.messages)
	mux.HandleFunc("GET /arrivals", s.arrivals)
}

// handler serves the number that answer gives, if it does so within a second.
func (s *shop) handler(answer func(ctx context.Context, id int) (int, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		id, _ := strconv.Atoi(r.PathValue("id")) // 0 for a route without one
		switch n, err := answer(ctx, id); {
		case errors.Is(err, store.ErrRefused):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			s.log.Warn("a request failed", zap.String("route", r.Pattern), zap.Error(err))
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			_, _ = fmt.Fprintln(w, n)
		}
	}
}

func (s *shop) order(ctx context.Context, _ int) (int, error) {
	books := make([]int, 200)
	for i := range books {
		books[i] = i + 1
	}
	return s.store.OrderTotal(ctx, books)
}

func (s *shop) author(ctx context.Context, id int) (int, error) {
	books, booksErr := s.store.CountBooks(ctx, id)
	praise, praiseErr := s.store.CountPraise(ctx, id)
	price, priceErr := s.store.LowestPrice(ctx, id)
	return books + praise + price, errors.Join(booksErr, praiseErr, priceErr)
}

// book asks the database and the warehouse all at once.
func (s *shop) book(ctx context.Context, id int) (int, error) {
	var price, shipping, days int
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		price, err = s.store.LowestPrice(ctx, id)
		return err
	})
	group.Go(func() (err error) {
		shipping, err = s.warehouse.Quote(ctx, id)
		return err
	})
	group.Go(func() (err error) {
		days, err = s.deliveryDays(ctx, id)
		return err
	})
	err := group.Wait()
	return price + shipping + days, err
}

func (s *shop) deliveryDays(ctx context.Context, book int) (days int, err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.warehouseURL+"/delivery/"+strconv.Itoa(book), nil)
	if err != nil {
		return 0, err
	}
	response, err := s.client.Do(r)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = fmt.Fscanln(response.Body, &days)
	return days, err
}

func (s *shop) stock(ctx context.Context, id int) (int, error) {
	return s.warehouse.Count(ctx, id)
}

func (s *shop) reserve(ctx context.Context, _ int) (int, error) {
	return s.store.Reserve(ctx, 1)
}

func (s *shop) restock(ctx context.Context, _ int) (int, error) {
	return 20, s.store.Restock(ctx, 1, 20)
}

func (s *shop) sales(ctx context.Context, _ int) (int, error) {
	return s.store.Sales(ctx)
}

func (s *shop) export(ctx context.Context, _ int) (int, error) {
	return 0, s.store.Export(ctx)
}

func (s *shop) balance(ctx context.Context, _ int) (int, error) {
	return s.ledger.Balance(ctx, "reader7@example.com")
}

func (s *shop) statement(ctx context.Context, _ int) (int, error) {
	return s.ledger.Statement(ctx)
}

func (s *shop) refund(ctx context.Context, _ int) (int, error) {
	return 100, s.ledger.Refund(ctx, 3, 100)
}

// rankScript keeps Redis busy for 150 ms.
const rankScript = `
local function now() local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000 end
local start = now()
while now() - start < 150 do end
return redis.call('ZCARD', KEYS[1])`

func (s *shop) bestsellers(ctx context.Context, _ int) (int, error) {
	if incident.SlowRedis.Strikes() {
		return s.rankAgain(ctx)
	}
	n, err := s.redis.ZIncrBy(ctx, "bookshop:bestsellers", 1, "Middlemarch").Result()
	return int(n), err
}

func (s *shop) rankAgain(ctx context.Context) (int, error) {
	return s.redis.Eval(ctx, rankScript, []string{"bookshop:bestsellers"}).Int()
}

// messages is a long poll: it waits two seconds for a message, and none comes.
func (s *shop) messages(w http.ResponseWriter, r *http.Request) {
	switch message, err := s.redis.BLPop(r.Context(), 2*time.Second, "bookshop:messages").Result(); {
	case errors.Is(err, redis.Nil):
		w.WriteHeader(http.StatusNoContent)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		_, _ = fmt.Fprintln(w, message[1])
	}
}

// arrivals relays a gRPC stream as server-sent events.
func (s *shop) arrivals(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	err := s.warehouse.Arrivals(r.Context(), func(book int) {
		_, _ = fmt.Fprintf(w, "data: %d\n\n", book)
		_ = http.NewResponseController(w).Flush()
	})
	s.log.Debug("the arrivals ended", zap.Error(err))
}
