// Package memory counts what diagpipe holds against a server's memory limit.
//
// Whatever grows with the host or with its input has an [Account], and takes from
// it before it allocates. When the account refuses, the work does less and says so.
package memory

import "sync"

// Budget is what accounts draw on: a server's limit, or a share of it.
type Budget interface {
	// Reserve takes bytes, and reports whether they fit. A refusal takes nothing.
	Reserve(bytes int64) bool
	// Release gives back what Reserve took.
	Release(bytes int64)
}

// Account is the memory of one piece of work. It is safe for concurrent use, and is
// itself a Budget for smaller accounts. A nil *Account grants everything.
type Account struct {
	budget Budget
	most   int64

	mu     sync.Mutex
	held   int64
	closed bool
}

// NewAccount returns an empty account that draws on budget, up to most bytes. A nil
// budget, and a most of 0, each set no bound.
func NewAccount(budget Budget, most int64) *Account {
	if budget == nil {
		budget = (*Account)(nil)
	}
	return &Account{budget: budget, most: most}
}

// Reserve implements Budget. A closed account refuses.
func (a *Account) Reserve(bytes int64) bool {
	if a == nil {
		return true
	}
	// The budget is asked with no lock held, since making room may close this very account.
	if a.most != 0 && a.Held()+bytes > a.most || !a.budget.Reserve(bytes) {
		return false
	}
	a.mu.Lock()
	fits := !a.closed && (a.most == 0 || a.held+bytes <= a.most)
	if fits {
		a.held += bytes
	}
	a.mu.Unlock()
	if !fits {
		a.budget.Release(bytes)
	}
	return fits
}

// Release implements Budget. After Close it does nothing.
func (a *Account) Release(bytes int64) {
	if a == nil {
		return
	}
	a.mu.Lock()
	bytes = min(bytes, a.held)
	a.held -= bytes
	a.mu.Unlock()
	a.budget.Release(bytes)
}

// Limit returns the server's limit that the account draws on, or nil.
func (a *Account) Limit() *Limit {
	if a == nil {
		return nil
	}
	if b, ok := a.budget.(interface{ Limit() *Limit }); ok {
		return b.Limit()
	}
	return nil
}

// Held returns what has been reserved and not released.
func (a *Account) Held() int64 {
	if a == nil {
		return 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held
}

// Close gives back all that the account holds. It is safe twice.
func (a *Account) Close() {
	if a == nil {
		return
	}
	a.mu.Lock()
	held := a.held
	a.held, a.closed = 0, true
	a.mu.Unlock()
	a.budget.Release(held)
}
