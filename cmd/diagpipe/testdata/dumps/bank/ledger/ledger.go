package ledger

import (
	"sync"
	"time"
)

type Account struct {
	name    string
	mu      sync.Mutex
	balance int
}

func Open(name string) *Account { return &Account{name: name} }

func Transfer(from, to *Account) {
	from.mu.Lock()
	defer from.mu.Unlock()
	time.Sleep(20 * time.Millisecond)
	to.mu.Lock()
	defer to.mu.Unlock()
	from.balance--
	to.balance++
}

func (a *Account) Balance() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.balance
}

func (a *Account) Withdraw(amount int) bool {
	a.mu.Lock()
	if amount > a.balance {
		return false
	}
	a.balance -= amount
	a.mu.Unlock()
	return true
}
