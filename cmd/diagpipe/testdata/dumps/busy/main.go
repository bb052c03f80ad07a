// This program contends for locks in the way that its argument names, and never hangs. It writes ten dumps.
package main

import (
	"io"
	"log"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

func spin() {
	for i := 0; i < 20000; i++ {
		_ = rand.Int()
	}
}

type node struct {
	mu   sync.Mutex
	kids []*node
}

func (n *node) walk() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.kids) == 0 {
		time.Sleep(time.Millisecond)
		return
	}
	n.kids[rand.Intn(len(n.kids))].walk()
}

func (n *node) hand() {
	n.mu.Lock()
	for len(n.kids) > 0 {
		next := n.kids[0]
		next.mu.Lock()
		n.mu.Unlock()
		n = next
	}
	runtime.Gosched()
	n.mu.Unlock()
}

type queue struct {
	mu sync.Mutex
	c  *sync.Cond
	n  int
}

func (q *queue) get() {
	q.mu.Lock()
	for q.n == 0 {
		q.c.Wait()
	}
	q.n--
	spin()
	q.mu.Unlock()
}
func (q *queue) put() {
	q.mu.Lock()
	q.n++
	q.c.Broadcast()
	q.mu.Unlock()
	time.Sleep(time.Millisecond)
}

type cache struct {
	sync.RWMutex
	out chan int
}

func (c *cache) read() {
	c.RLock()
	defer c.RUnlock()
	time.Sleep(time.Millisecond)
}
func (c *cache) write() {
	c.Lock()
	defer c.Unlock()
	c.out <- 1
	time.Sleep(time.Millisecond)
}
func (c *cache) drain() { take(c.out); time.Sleep(3 * time.Millisecond) }
func take(ch chan int)  { <-ch }

type tx struct{ mu sync.Mutex }

func (t *tx) begin(ok bool) error {
	t.mu.Lock()
	if !ok {
		t.mu.Unlock()
		return io.EOF
	}
	return nil
}
func (t *tx) end() { t.mu.Unlock() }

type txer interface {
	begin(bool) error
	end()
}

var tt txer = &tx{}

func useTx() {
	if tt.begin(true) == nil {
		time.Sleep(time.Millisecond)
		tt.end()
	}
}

type fan struct{ mu sync.Mutex }

func (f *fan) out() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { time.Sleep(time.Millisecond) })
	}
	wg.Wait()
}

type actor struct {
	mu  sync.Mutex
	req chan chan int
}

func (a *actor) ask() {
	a.mu.Lock()
	defer a.mu.Unlock()
	reply := make(chan int)
	a.req <- reply
	<-reply
}
func (a *actor) serve() {
	r := <-a.req
	time.Sleep(time.Millisecond)
	r <- 1
}

func tree(d int) *node {
	n := &node{}
	for i := 0; d > 0 && i < 2; i++ {
		n.kids = append(n.kids, tree(d-1))
	}
	return n
}

func main() {
	loop := func(n int, f func()) {
		for range n {
			go func() {
				for {
					f()
				}
			}()
		}
	}
	switch os.Args[1] {
	case "tree":
		r := tree(3)
		loop(4, r.walk)
		loop(3, r.kids[0].walk)
		loop(3, r.kids[0].kids[0].walk)
		loop(3, r.hand)
	case "cond":
		q := &queue{}
		q.c = sync.NewCond(&q.mu)
		loop(6, q.get)
		loop(3, q.put)
	case "rw":
		c := &cache{out: make(chan int)}
		loop(6, c.read)
		loop(2, c.write)
		loop(1, c.drain)
	case "tx":
		loop(5, useTx)
	case "fan":
		loop(5, new(fan).out)
	case "actor":
		a := &actor{req: make(chan chan int)}
		loop(5, a.ask)
		loop(1, a.serve)
	case "http":
		l := log.New(io.MultiWriter(io.Discard), "", 0)
		var mu sync.Mutex
		back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.Print(r); time.Sleep(time.Millisecond) }))
		get := func(u string) {
			if r, err := http.Get(u); err == nil {
				r.Body.Close()
			}
		}
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			get(back.URL)
		}))
		loop(15, func() { get(s.URL) })
	}
	for i := range 10 {
		time.Sleep(17 * time.Millisecond)
		pprof.Lookup("goroutine").WriteTo(os.Stdout, 1+i%2)
	}
}
