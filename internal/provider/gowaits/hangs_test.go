//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package gowaits_test

import (
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The hangs that the tests plant. Most cannot be undone, so each is planted once for all tests.

var never = make(chan struct{})

type account struct {
	balance int
	mu      sync.Mutex
}

type ledger struct{ from, to *account }

//go:noinline
func (l *ledger) charge(both *sync.WaitGroup) {
	l.from.mu.Lock()
	defer l.from.mu.Unlock()
	both.Done()
	both.Wait()
	l.to.mu.Lock()
	l.to.balance++
	l.to.mu.Unlock()
}

//go:noinline
func (l *ledger) refund(both *sync.WaitGroup) {
	to, from := l.to, l.from
	to.mu.Lock()
	both.Done()
	both.Wait()
	from.mu.Lock()
	from.balance++
	from.mu.Unlock()
	to.mu.Unlock()
}

type station struct {
	mu   sync.RWMutex
	amps int
}

func (s *station) limit() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.amps
}

func (s *station) setLimit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.amps++
}

func (s *station) planCharge() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	go s.setLimit()
	writerWaits := make(chan struct{})
	go func() {
		for s.mu.TryRLock() {
			s.mu.RUnlock()
			runtime.Gosched()
		}
		close(writerWaits)
		s.limit()
	}()
	<-writerWaits
	return s.limit()
}

type hub struct {
	peers []net.Conn
	mu    sync.Mutex
}

func (h *hub) broadcast() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for range 5 {
		go h.count()
	}
	for frame := make([]byte, 1<<20); ; {
		if _, err := h.peers[0].Write(frame); err != nil {
			return
		}
	}
}

func (h *hub) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.peers)
}

type cache struct {
	entries map[int]int
	_       [3]int
	mu      sync.Mutex
}

//go:noinline
func (c *cache) evict(key int) {
	c.mu.Lock()
	if c.entries[key] == 0 {
		return
	}
	delete(c.entries, key)
	c.mu.Unlock()
}

//go:noinline
func (c *cache) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries)
}

// retry skips its Unlock, past a switch that has a table.
//
//go:noinline
func retry(mu *sync.Mutex, codes []int) (sum int) {
	for _, code := range codes {
		mu.Lock()
		switch code {
		case 0:
			sum += 3
		case 1:
			sum *= 5
		case 2:
			sum -= 7
		case 3:
			continue
		case 4:
			sum ^= 11
		case 5:
			sum <<= 2
		case 6:
			sum |= 17
		case 7:
			sum /= 19
		case 8:
			sum %= 23
		}
		mu.Unlock()
	}
	return sum
}

type mailer struct {
	mu    sync.Mutex
	queue chan string
}

func (m *mailer) post() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue <- "a"
	go m.deliver()
	for {
		m.queue <- "b"
	}
}

func (m *mailer) deliver() {
	for {
		select {
		case <-m.queue:
			m.mu.Lock()
			runtime.Gosched()
			m.mu.Unlock()
		case <-never:
			return
		}
	}
}

var outbox = make(chan int, 2)

func enqueue() { outbox <- 1 }

// gate has goroutines that have a deferred Unlock, or have passed a Lock, and do not hold the lock.
type gate struct {
	mu     sync.Mutex
	opened sync.Cond
	shut   bool
}

func (g *gate) awaitOpening(in *sync.WaitGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	in.Done()
	g.opened.Wait()
}

func (g *gate) passUnlocked(in *sync.WaitGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unlock()
	in.Done()
	<-never
	g.lock()
}

func (g *gate) leave(in *sync.WaitGroup) {
	defer func() { in.Done(); <-never }()
	g.mu.Lock()
	defer g.mu.Unlock()
}

func (g *gate) skip(in *sync.WaitGroup) {
	if g.shut {
		g.mu.Lock()
		defer g.mu.Unlock()
	}
	in.Done()
	<-never
}

//go:noinline
func (g *gate) lock() { g.mu.Lock() }

//go:noinline
func (g *gate) unlock() { g.mu.Unlock() }

func (g *gate) guard() {
	g.lock()
	go g.lock()
	<-never
	g.unlock()
}

type solver struct {
	mu   sync.Mutex
	stop atomic.Bool
}

//go:noinline
func (s *solver) step() { runtime.KeepAlive(time.Now()) }

func (s *solver) solve() {
	s.mu.Lock()
	defer s.mu.Unlock()
	go func() { s.mu.Lock(); defer s.mu.Unlock() }()
	for !s.stop.Load() {
		s.step()
	}
}

type settings struct {
	_    map[string]string
	once sync.Once
}

func (s *settings) get() { s.once.Do(s.load) }

func (s *settings) load() { s.get() }

func readThrough(l sync.Locker, rw *sync.RWMutex) {
	l.Lock()
	go rw.Lock()
	<-never
	l.Unlock()
}

func tryAndHold(mu *sync.Mutex) {
	if mu.TryLock() {
		go mu.Lock()
		<-never
		mu.Unlock()
	}
}

var registry sync.Mutex

func register() {
	registry.Lock()
	defer registry.Unlock()
	go register()
	<-never
}

// store is a library whose transactions hold a lock from one call to another.
type (
	store struct {
		closed bool
		pages  []byte
		remap  sync.RWMutex
	}
	transaction struct{ store *store }
)

//go:noinline
func (s *store) begin() *transaction {
	s.remap.RLock()
	if s.closed {
		s.remap.RUnlock()
		return nil
	}
	return &transaction{s}
}

//go:noinline
func (t *transaction) end() {
	if t.store != nil {
		t.store.remap.RUnlock()
	}
}

func (s *store) grow() {
	s.remap.Lock()
	defer s.remap.Unlock()
	s.pages = append(s.pages, 0)
}

func backUp(s *store) {
	defer s.begin().end()
	go s.grow()
	<-never
}

func readAndRest(s *store, read *sync.WaitGroup) {
	s.begin().end()
	read.Done()
	<-never
	s.grow()
}

func reportUsage(log *slog.Logger) {
	for {
		log.Info(strings.Repeat("x", 4000))
	}
}

func awaitNil() { <-(chan int)(nil) }

func awaitReply() { <-make(chan int) }
