// Package store is the bookshop's data layer: a catalogue on pgx, and a ledger on database/sql.
package store

import (
	"context"
	_ "embed"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/bookshop/incident"
)

//go:embed schema.sql
var schema string

// Store is the catalogue. Reports have a small pool of their own.
type Store struct{ pool, reports *pgxpool.Pool }

// Open connects, and replaces the schema "bookshop" with a new one.
func Open(ctx context.Context, config *pgxpool.Config) (*Store, error) {
	pool, err := openPool(ctx, config, 24)
	if err != nil {
		return nil, err
	}
	reports, err := openPool(ctx, config, 2)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s := &Store{pool, reports}
	if _, err := pool.Exec(ctx, schema); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func openPool(ctx context.Context, config *pgxpool.Config, size int32) (*pgxpool.Pool, error) {
	config = config.Copy()
	config.MinConns, config.MaxConns = size, size
	config.ConnConfig.RuntimeParams["search_path"] = "bookshop"
	return pgxpool.NewWithConfig(ctx, config)
}

// Close waits for the connections to come back, and closes them.
func (s *Store) Close() {
	s.pool.Close()
	s.reports.Close()
}

// number is the helper that most statements go through, as in most data layers.
func (s *Store) number(ctx context.Context, statement string, args ...any) (n int, err error) {
	err = s.pool.QueryRow(ctx, statement, args...).Scan(&n)
	return n, err
}

// OrderTotal returns the price of an order for one copy of each of some books.
func (s *Store) OrderTotal(ctx context.Context, books []int) (int, error) {
	if !incident.NPlusOne.Strikes() {
		return s.number(ctx, "select sum(cents) from prices where id = any($1)", books)
	}
	total := 0
	for _, id := range books {
		cents, err := s.number(ctx, "select cents from prices where id = $1", id)
		if err != nil {
			return 0, err
		}
		total += cents
	}
	return total, nil
}

// CountBooks returns how many books an author wrote.
func (s *Store) CountBooks(ctx context.Context, author int) (int, error) {
	return s.number(ctx, "select count(*) from books where author_id = $1", author)
}

// CountPraise returns how many good reviews an author has.
func (s *Store) CountPraise(ctx context.Context, author int) (int, error) {
	statement := "select count(*) from reviews where author_id = $1 and stars >= 4"
	if incident.SlowStatement.Strikes() {
		statement = "select count(*) from all_reviews where author_id = $1 and stars >= 4"
	}
	return s.number(ctx, statement, author)
}

// LowestPrice returns the price of an author's cheapest book.
func (s *Store) LowestPrice(ctx context.Context, author int) (int, error) {
	return s.number(ctx, "select coalesce(min(cents), 0) from books where author_id = $1", author)
}

// CountTitles returns the size of the catalogue.
func (s *Store) CountTitles(ctx context.Context) (int, error) {
	statement := "select count(*) from books"
	if incident.SlowJob.Strikes() {
		statement = "select count(*) from all_books"
	}
	return s.number(ctx, statement)
}

// Reserve takes one copy of a book out of stock, and returns how many are left.
func (s *Store) Reserve(ctx context.Context, book int) (int, error) {
	return s.number(ctx, "update stock set copies = copies - 1 where book_id = $1 returning copies", book)
}

// Restock adds copies of a book.
func (s *Store) Restock(ctx context.Context, book, copies int) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "update stock set copies = copies + $2 where book_id = $1", book, copies)
		if incident.RowLock.Strikes() {
			printLabels() // while the row is locked
		}
		return err
	})
}

func printLabels() { time.Sleep(400 * time.Millisecond) }

// Sales returns the value of the catalogue.
func (s *Store) Sales(ctx context.Context) (cents int, err error) {
	err = s.reports.QueryRow(ctx, "select sum(cents) from books").Scan(&cents)
	return cents, err
}

// Export sends the list of authors to a partner.
func (s *Store) Export(ctx context.Context) error {
	conn, err := s.reports.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	_, err = conn.Exec(ctx, "select name from authors")
	if incident.PgxPool.Strikes() {
		upload() // while it holds the connection
	}
	return err
}

func upload() { time.Sleep(500 * time.Millisecond) }
