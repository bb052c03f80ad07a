package main

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

const customers = 1000

// carts are split between two shards, each with a lock of its own.
type carts struct {
	faults *faults
	shards [2]struct {
		mu     sync.Mutex
		visits map[int]int
	}
}

func newCarts(faults *faults) *carts {
	c := &carts{faults: faults}
	for i := range c.shards {
		c.shards[i].visits = map[int]int{}
	}
	return c
}

func (s *shop) serveCart(w http.ResponseWriter, r *http.Request) {
	user, err := strconv.Atoi(r.PathValue("user"))
	if err != nil || user < 0 || user >= customers {
		http.Error(w, "no such customer; try 7", http.StatusNotFound)
		return
	}
	reply(w, map[string]int{"user": user, "visits": s.carts.openCart(user)})
}

func (c *carts) openCart(user int) int {
	index := user % len(c.shards)
	shard := &c.shards[index]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	switch {
	case index == 0 && c.faults.shard.strikes():
		compactShard()
	case index == 1 && c.faults.shard.on.Load():
		touchCart()
	}
	shard.visits[user]++
	return shard.visits[user]
}

// compactShard holds the first shard for long.
func compactShard() { time.Sleep(250 * time.Millisecond) }

// touchCart holds the second briefly. It is the bystander, and must not get the blame.
func touchCart() { time.Sleep(2 * time.Millisecond) }
