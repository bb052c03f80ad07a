package main

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var scenes = map[string]func(){
	"jobs":           func() { times(12, func() { consume(awaitReply) }) },
	"one-consumer":   func() { go consume(awaitReplyOrEnd) },
	"cannot-send":    func() { call(12, "/submit", newMailer(0).submit) },
	"worker-gone":    func() { call(12, "/send", newMailer(100).send) },
	"worker-held-up": func() { m := newMailer(100); go m.work(silentPeer()); call(12, "/send", m.send) },
	"never-answered": func() { m := newMailer(100); go m.drop(); call(12, "/send", m.send) },
	"healthy":        healthy,

	"rows":         func() { drain(open(true), scanFolder) },
	"plain-rows":   func() { drain(open(false), scanFolder) },
	"plain-tx":     func() { drain(open(false), moveFolder) },
	"leaked":       leaked,
	"plain-leaked": func() { drain(open(false), refund) },
	"held":         held,
}

var replies = make(chan int)

// consume makes a job of each message.
func consume(handle func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	time.AfterFunc(time.Hour, cancel)
	for {
		ctx, job := diag.StartJob(ctx, "Consume")
		handle(ctx)
		job.End()
	}
}

func awaitReply(context.Context) { <-replies }

func awaitReplyOrEnd(ctx context.Context) {
	select {
	case <-replies:
	case <-ctx.Done():
	}
}

type letter struct{ sent chan error }

type mailer struct{ queue chan letter }

func newMailer(room int) *mailer { return &mailer{make(chan letter, room)} }

func (m *mailer) submit(_ http.ResponseWriter, r *http.Request) {
	select {
	case m.queue <- letter{}:
	case <-r.Context().Done():
	case <-time.After(time.Minute):
	}
}

func (m *mailer) send(_ http.ResponseWriter, r *http.Request) {
	l := letter{make(chan error, 1)}
	m.queue <- l
	select {
	case <-l.sent:
	case <-r.Context().Done():
	}
}

func (m *mailer) work(relay net.Conn) {
	for l := range m.queue {
		_, err := relay.Read(make([]byte, 1))
		l.sent <- err
	}
}

func (m *mailer) drop() {
	for range m.queue {
	}
}

func (m *mailer) workSlowly() {
	for l := range m.queue {
		time.Sleep(200 * time.Millisecond)
		l.sent <- nil
	}
}

// healthy has only waits that are long on purpose, and work that gets on.
func healthy() {
	ctx, cancel := context.WithCancel(context.Background())
	messages, subscribe, slots := make(chan int), make(chan chan int, 8), make(chan struct{}, 100)
	kept = append(kept, cancel, messages)
	go func() {
		var subscribers []chan int
		for s := range subscribe {
			subscribers = append(subscribers, s)
			time.AfterFunc(time.Hour, func() { s <- len(subscribers) })
		}
	}()
	call(12, "/poll", func(_ http.ResponseWriter, r *http.Request) {
		slots <- struct{}{}
		defer func() { <-slots }()
		news := make(chan int)
		subscribe <- news
		select {
		case <-news:
		case <-r.Context().Done():
		case <-time.After(time.Minute):
		}
	})
	call(12, "/stream", func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case <-messages:
			case <-r.Context().Done():
				return
			}
		}
	})
	slow := newMailer(100)
	go slow.workSlowly()
	jobs(40, func() { slow.send(nil, new(http.Request)) })

	jobs(4, func() {
		for range messages {
		}
	})
	jobs(4, func() {
		for next(ctx, messages) {
		}
	})
	jobs(4, func() { <-time.Tick(time.Hour) })
	jobs(4, func() { time.Sleep(time.Hour) })
	jobs(1, func() { <-ctx.Done() })
	jobs(4, func() {
		result := make(chan int)
		go func() {
			for range 1 << 20 {
				time.Sleep(10 * time.Millisecond)
			}
			result <- 1
		}()
		<-result
	})
	times(4, func() { // these forget to end a job, and are idle
		for i := 0; ; i++ {
			if i > 0 {
				<-messages
			}
			diag.StartJob(ctx, "Forgotten")
		}
	})
	db := open(true)
	kept = append(kept, must(db.Begin()))
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			sizeOf(db)
		}
	}()
}

//go:noinline
func next(ctx context.Context, messages chan int) bool {
	select {
	case <-messages:
		return true
	case <-ctx.Done():
		return false
	}
}

func jobs(n int, do func()) {
	times(n, func() {
		_, job := diag.StartJob(context.Background(), "Long")
		defer job.End()
		do()
	})
}
