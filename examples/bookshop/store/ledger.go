package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"example.com/bookshop/incident"
)

// Ledger is the customers' accounts.
type Ledger struct{ db *sql.DB }

// NewLedger returns a ledger that uses two of db's connections at most.
func NewLedger(db *sql.DB) *Ledger {
	db.SetMaxOpenConns(2)
	return &Ledger{db}
}

// Balance returns what a customer has to spend.
func (l *Ledger) Balance(ctx context.Context, email string) (cents int, err error) {
	err = l.db.QueryRowContext(ctx, "select cents from bookshop.accounts where email = $1", email).Scan(&cents)
	return cents, err
}

// Statement prints every account, and returns how many there are.
func (l *Ledger) Statement(ctx context.Context) (int, error) {
	rows, err := l.db.QueryContext(ctx, "select cents from bookshop.accounts where email <> 'auditor@example.com'")
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	n, slow := 0, incident.Pool.Strikes()
	for ; rows.Next(); n++ {
		if slow {
			renderPage() // while the rows hold their connection
		}
	}
	return n, rows.Err()
}

func renderPage() { time.Sleep(25 * time.Millisecond) }

// ErrRefused says that a refund was not made.
var ErrRefused = errors.New("the refund was refused")

// Refund credits an account. It is not given up halfway because the customer went away.
func (l *Ledger) Refund(ctx context.Context, account, cents int) error {
	ctx = context.WithoutCancel(ctx)
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if incident.LeakedTx.Strikes() {
		incident.LeakedTx.Afterwards(func() { _ = tx.Rollback() })
		return ErrRefused // with no rollback
	}
	if _, err := tx.ExecContext(ctx, "update bookshop.accounts set cents = cents + $2 where id = $1", account, cents); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
