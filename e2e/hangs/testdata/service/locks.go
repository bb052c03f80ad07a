package main

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
)

func init() {
	scenes["opposite-orders"] = func() func() {
		var b bank = &ledger{accounts: map[string]*account{"a": {}, "b": {}}}
		var both sync.WaitGroup
		both.Add(2)
		audit = func() { both.Done(); both.Wait() }
		go b.charge("a", "b")
		go b.refund("a", "b")
		both.Wait()
		return func() { b.balance("a") }
	}
	scenes["generic-twice"] = func() func() {
		c := &cache[string, int]{items: map[string]int{}}
		return func() { c.fill("total", func() int { return c.size() }) }
	}
	scenes["read-twice"] = func() func() {
		s, reading := &settings{values: map[string]string{"a": "b"}}, make(chan struct{})
		go s.each(func(key string) {
			close(reading)
			for s.TryRLock() {
				s.RUnlock()
				time.Sleep(time.Millisecond)
			}
			s.get(key)
		})
		<-reading
		go s.reload()
		for s.TryRLock() {
			s.RUnlock()
		}
		return func() { s.get("a") }
	}
	scenes["locker"] = func() func() {
		q := &quota{guard: new(sync.Mutex)}
		return func() { q.spend() }
	}
	scenes["once"] = func() func() {
		c := &catalog{source: deafPeer()}
		return func() { c.lookup() }
	}
	scenes["logger"] = func() func() {
		r, w, _ := os.Pipe()
		logger := slog.New(slog.NewJSONHandler(w, nil))
		return func() { logOrder(logger, r.Name()) }
	}
	scenes["broadcast"] = func() func() {
		h := &hub{rooms: map[string]*room{"lobby": {members: []sink{&socketSink{deafPeer()}}}}}
		go func() {
			for frame := make([]byte, 64<<20); ; {
				h.publish("lobby", frame)
			}
		}()
		for h.rooms["lobby"].mu.TryLock() {
			h.rooms["lobby"].mu.Unlock()
			time.Sleep(time.Millisecond)
		}
		return func() { h.rooms["lobby"].size() }
	}
	scenes["panic"] = func() func() {
		s := &stats{hits: map[string]int{}}
		func() {
			defer func() { _ = recover() }()
			s.mean(nil)
		}()
		return func() { s.hit("/work") }
	}
	scenes["early-return"] = func() func() {
		s := &stock{left: map[string]int{}}
		_ = s.reserve("lamp")
		return func() { s.count("lamp") }
	}
	scenes["keyed"] = func() func() {
		f, peer := &files{}, deafPeer()
		go f.upload("a", peer)
		for !f.uploading.Load() {
			time.Sleep(time.Millisecond)
		}
		return func() { f.lock("a")() }
	}
	scenes["spin"] = func() func() {
		x := &index{next: []int{1, 0}}
		return func() { x.last() }
	}
	scenes["remap"] = func() func() {
		db, peer, began := openBolt(), deafPeer(), make(chan struct{})
		put(db, "large", 24<<20)
		go backup(db, peer, began)
		<-began
		return func() { put(db, "larger", 40<<20) }
	}
}

type bank interface {
	charge(from, to string)
	refund(from, to string)
	balance(of string) int
}

type account struct {
	cents int
	mu    sync.Mutex
}

type ledger struct{ accounts map[string]*account }

var audit func()

func (l *ledger) charge(from, to string) {
	l.accounts[from].mu.Lock()
	defer l.accounts[from].mu.Unlock()
	audit()
	l.accounts[to].mu.Lock()
	defer l.accounts[to].mu.Unlock()
	l.accounts[to].cents++
}

func (l *ledger) refund(from, to string) {
	payer, payee := l.accounts[from], l.accounts[to]
	payee.mu.Lock()
	audit()
	payer.mu.Lock()
	payer.cents++
	payer.mu.Unlock()
	payee.mu.Unlock()
}

func (l *ledger) balance(of string) int {
	a := l.accounts[of]
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cents
}

type cache[K comparable, V any] struct {
	items map[K]V
	mu    sync.Mutex
}

func (c *cache[K, V]) fill(key K, load func() V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items[key] = load()
}

func (c *cache[K, V]) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.items)
}

type settings struct {
	sync.RWMutex
	values map[string]string
}

func (s *settings) each(visit func(string)) {
	s.RLock()
	defer s.RUnlock()
	for key := range s.values {
		visit(key)
	}
}

func (s *settings) get(key string) string {
	s.RLock()
	defer s.RUnlock()
	return s.values[key]
}

func (s *settings) reload() {
	s.Lock()
	clear(s.values)
	s.Unlock()
}

type catalog struct {
	source net.Conn
	loaded sync.Once
	data   [8]byte
}

func (c *catalog) lookup() byte {
	c.loaded.Do(c.load)
	return c.data[0]
}

func (c *catalog) load() { _, _ = c.source.Read(c.data[:]) }

type quota struct {
	left  int
	guard sync.Locker
}

//go:noinline
func (q *quota) spend() bool {
	q.guard.Lock()
	if q.left == 0 {
		return false
	}
	q.left--
	q.guard.Unlock()
	return true
}

func logOrder(logger *slog.Logger, name string) {
	logger.Info("order", name, strings.Repeat("x", 1<<17))
}

type sink interface{ deliver([]byte) }

type socketSink struct{ conn net.Conn }

func (s *socketSink) deliver(frame []byte) { _, _ = s.conn.Write(frame) }

type room struct {
	members []sink
	mu      sync.Mutex
}

type hub struct{ rooms map[string]*room }

func (r *room) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *room) size() (n int) {
	r.locked(func() { n = len(r.members) })
	return n
}

func (h *hub) publish(name string, frame []byte) {
	r := h.rooms[name]
	r.locked(func() {
		for _, member := range r.members {
			member.deliver(frame)
		}
	})
}

type stats struct {
	mu   sync.Mutex
	hits map[string]int
}

func (s *stats) hit(route string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hits[route]++
}

func (s *stats) mean(routes []string) (sum int) {
	s.mu.Lock()
	for _, route := range routes {
		sum += s.hits[route]
	}
	sum /= len(routes)
	s.mu.Unlock()
	return sum
}

type stock struct {
	left map[string]int
	mu   sync.RWMutex
}

func (s *stock) reserve(item string) error {
	s.mu.Lock()
	if s.left[item] == 0 {
		return errors.New("sold out")
	}
	s.left[item]--
	s.mu.Unlock()
	return nil
}

func (s *stock) count(item string) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.left[item]
}

type files struct {
	locks     sync.Map
	uploading atomic.Bool
}

func (f *files) lock(name string) (unlock func()) {
	entry, _ := f.locks.LoadOrStore(name, new(sync.Mutex))
	mu := entry.(*sync.Mutex)
	mu.Lock()
	return mu.Unlock
}

func (f *files) upload(name string, from net.Conn) {
	defer f.lock(name)()
	f.uploading.Store(true)
	_, _ = from.Read(make([]byte, 1))
}

type index struct {
	mu    sync.Mutex
	next  []int
	steps atomic.Int64
}

func (x *index) last() (i int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ; x.next[i] >= 0; i = x.next[i] {
		if x.steps.Add(1)%1000 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	return i
}

func openBolt() *bolt.DB { return must(bolt.Open("bolt.db", 0o600, &bolt.Options{NoSync: true})) }

var filler = make([]byte, 40<<20)

func put(db *bolt.DB, key string, size int) {
	must(0, db.Update(func(tx *bolt.Tx) error {
		return must(tx.CreateBucketIfNotExists([]byte("files"))).Put([]byte(key), filler[:size])
	}))
}

func backup(db *bolt.DB, to net.Conn, began chan struct{}) {
	_ = db.View(func(tx *bolt.Tx) error {
		close(began)
		_, err := tx.WriteTo(to)
		return err
	})
}
