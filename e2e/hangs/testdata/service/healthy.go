package main

import (
	"context"
	"log"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	bolt "go.etcd.io/bbolt"
)

func init() {
	scenes["idle"] = func() func() {
		jobs, l := make(chan func()), &limiter{}
		l.freed = sync.NewCond(&l.mu)
		var workers sync.WaitGroup
		for range 20 {
			workers.Go(func() {
				for job := range jobs {
					job()
				}
			})
		}
		go workers.Wait()
		go l.acquire()
		go func() { select {} }()
		for _, every := range []time.Duration{50 * time.Millisecond, time.Hour} {
			go func() {
				for range time.Tick(every) {
				}
			}()
		}
		slots := make(chan int, 1) // those that wait for it would also receive from it, and are no consumers
		for range 2 {
			go func() {
				for {
					slots <- 1
					<-jobs
					<-slots
				}
			}()
		}
		ids := make(chan int)
		go func() {
			for id := 0; ; id++ {
				ids <- id
			}
		}()
		idleWork = []any{jobs, l, ids}
		return func() {}
	}
	scenes["long-polls"] = func() func() {
		news := make(chan string)
		idleWork = []any{news}
		return func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			select {
			case <-news:
			case <-ctx.Done():
			}
		}
	}
	scenes["busy-mutex"] = func() func() {
		var mu sync.Mutex
		hold := func() {
			mu.Lock()
			defer mu.Unlock()
			time.Sleep(10 * time.Millisecond)
		}
		for range 50 {
			go func() {
				for {
					hold()
				}
			}()
		}
		return hold
	}
	scenes["bbolt"] = func() func() {
		db := openBolt()
		var n atomic.Int64
		return func() {
			put(db, strconv.FormatInt(n.Add(1)%2000, 10), 2000)
			must(0, db.View(func(tx *bolt.Tx) error {
				return tx.Bucket([]byte("files")).ForEach(func(_, _ []byte) error { return nil })
			}))
		}
	}
	scenes["nats"] = func() func() {
		s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: ".", NoSigs: true}))
		if s.Start(); !s.ReadyForConnections(time.Minute) {
			log.Fatal("nats-server did not start")
		}
		client := must(nats.Connect(s.ClientURL(), nats.Timeout(time.Minute)))
		must(client.Subscribe("echo", func(m *nats.Msg) { _ = m.Respond(m.Data) }))
		stream := must(client.JetStream(nats.MaxWait(time.Minute)))
		must(stream.AddStream(&nats.StreamConfig{Name: "orders", MaxMsgs: 100}))
		must(stream.Subscribe("orders", func(*nats.Msg) {}))
		return func() {
			must(client.Request("echo", nil, time.Minute))
			must(stream.Publish("orders", nil))
		}
	}
}

// idleWork keeps a way to wake the idle goroutines, as a service that had work for them would.
var idleWork []any
