package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

func init() {
	scenes["consumer-gone"] = func() func() {
		m := &mailer{queue: make(chan string, 4)}
		m.queue <- ""
		m.run()
		mailers = append(mailers, m)
		return func() { m.enqueue("hello") }
	}
	scenes["send-under-lock"] = func() func() {
		b := &bus{events: make(chan int)}
		go b.dispatch()
		return func() { b.emit(1, 2) }
	}
	scenes["own-queue"] = func() func() {
		c := &crawler{pages: make(chan int, 4)}
		for range 3 {
			go c.work()
		}
		return func() { c.pages <- 0 }
	}
	scenes["second-slot"] = func() func() {
		return func() {
			var group errgroup.Group
			group.SetLimit(1)
			descend(&group)
			_ = group.Wait()
		}
	}
	scenes["slots-kept"] = func() func() {
		d := &downloads{slots: make(chan struct{}, 2)}
		return func() { _ = d.fetch("") }
	}
	scenes["wait-group"] = func() func() { return func() { resizeAll([]string{"a", ""}) } }
	scenes["errgroup"] = func() func() { return func() { _ = gather(3) } }
	scenes["cond"] = func() func() {
		return func() {
			l := &limiter{}
			l.freed = sync.NewCond(&l.mu)
			l.acquire()
		}
	}
	scenes["abandoned"] = func() func() {
		return func() {
			ctx, cancel := context.WithCancel(context.Background())
			cancel()
			quote(ctx)
		}
	}
}

type mailer struct{ queue chan string }

var mailers []*mailer

func (m *mailer) enqueue(text string) { m.queue <- text }

func (m *mailer) run() {
	for text := range m.queue {
		if text == "" {
			return
		}
	}
}

type bus struct {
	events chan int
	mu     sync.Mutex
	total  int
}

func (b *bus) emit(batch ...int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range batch {
		b.events <- n
	}
}

func (b *bus) dispatch() {
	for n := range b.events {
		b.mu.Lock()
		b.total += n
		b.mu.Unlock()
	}
}

type crawler struct{ pages chan int }

func (c *crawler) work() {
	for page := range c.pages {
		c.follow(page)
	}
}

func (c *crawler) follow(page int) {
	for link := range 8 {
		c.pages <- page + link
	}
}

func descend(group *errgroup.Group) {
	group.Go(func() error {
		descend(group)
		return nil
	})
}

type downloads struct{ slots chan struct{} }

func (d *downloads) fetch(name string) error {
	d.slots <- struct{}{}
	if name == "" {
		return errors.New("no name")
	}
	<-d.slots
	return nil
}

func resizeAll(names []string) {
	var pending sync.WaitGroup
	for _, name := range names {
		pending.Add(1)
		go func() {
			if name == "" {
				return
			}
			pending.Done()
		}()
	}
	pending.Wait()
}

func gather(n int) error {
	var g errgroup.Group
	results := make(chan int)
	for i := range n {
		g.Go(func() error {
			results <- i
			return nil
		})
	}
	err := g.Wait()
	close(results)
	for r := range results {
		if r < 0 {
			return errors.New("negative")
		}
	}
	return err
}

type limiter struct {
	mu    sync.Mutex
	freed *sync.Cond
	free  int
}

func (l *limiter) acquire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.free == 0 {
		l.freed.Wait()
	}
	l.free--
}

func quote(ctx context.Context) int {
	price := make(chan int)
	go func() {
		time.Sleep(50 * time.Millisecond)
		price <- 1
	}()
	select {
	case p := <-price:
		return p
	case <-ctx.Done():
		return 0
	}
}
