package analysis_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/rpc"
	"runtime/trace"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

// Each loop is given so many messages, one after the other, and stalls at some.
const (
	perLoop    = 60
	stallEvery = 20
	stall      = 150 * time.Millisecond
)

//go:noinline
func handleMessage(n int) {
	if n%stallEvery == stallEvery/2 {
		time.Sleep(stall)
	}
	time.Sleep(100 * time.Microsecond)
}

func consumeChannel(jobs chan int, done chan bool) {
	for n := range jobs {
		handleMessage(n)
		done <- true
	}
}

func workInPool(jobs chan int, done chan bool) {
	for {
		select {
		case n := <-jobs:
			handleMessage(n)
			done <- true
		case <-time.After(time.Hour):
			return
		}
	}
}

func dispatch(jobs chan int, done chan bool) {
	for n := range jobs {
		go handleAlone(n, done)
	}
}

func handleAlone(n int, done chan bool) {
	handleMessage(n)
	done <- true
}

func fanOut(jobs chan int, done chan bool) {
	for n := range jobs {
		var both sync.WaitGroup
		both.Go(func() { handleMessage(n) })
		both.Go(func() { time.Sleep(time.Millisecond) })
		both.Wait()
		done <- true
	}
}

func runTasks(jobs chan int, done chan bool) {
	for n := range jobs {
		ctx, task := trace.NewTask(context.Background(), "resize")
		_, inner := trace.NewTask(ctx, "decode")
		handleMessage(n)
		inner.End()
		task.End()
		done <- true
	}
}

func readSocket(conn net.Conn) {
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		handleMessage(len(lines.Text()))
		_, _ = io.WriteString(conn, "\n")
	}
}

// askSocket sends a number to readSocket, and waits for its answer.
func askSocket(conn net.Conn, n int) {
	_, _ = io.WriteString(conn, strings.Repeat("x", n)+"\n")
	_, _ = conn.Read(make([]byte, 1))
}

func makeQueries(jobs chan int, done chan bool, conn net.Conn) {
	for n := range jobs {
		for _, each := range []int{1, n, 1} {
			askSocket(conn, each)
		}
		done <- true
	}
}

func servePage(_ http.ResponseWriter, r *http.Request)       { handleMessage(len(r.URL.RawQuery)) }
func serveSecurePage(_ http.ResponseWriter, r *http.Request) { handleMessage(len(r.URL.RawQuery)) }

type Remote struct{}

func (Remote) Answer(n int, _ *int) error {
	handleMessage(n)
	return nil
}

// connect returns the two ends of a connection.
func connect(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		server, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	return client, server
}

// startLoops returns, by the name that each loop's passes should have, how to give it a message and wait for that.
func startLoops(t *testing.T) map[string]func(n int) {
	fed := func(workers int, loop func(chan int, chan bool)) func(int) {
		jobs, done := make(chan int), make(chan bool)
		for range workers {
			go loop(jobs, done)
		}
		return func(n int) {
			jobs <- n
			<-done
		}
	}
	served := func(handler http.HandlerFunc, http2 bool) func(int) {
		s := httptest.NewUnstartedServer(handler)
		if t.Cleanup(s.Close); http2 {
			s.EnableHTTP2 = true
			s.StartTLS()
		} else {
			s.Start()
		}
		return func(n int) {
			if resp, err := s.Client().Get(s.URL + "?" + strings.Repeat("x", n)); err != nil || resp.Body.Close() != nil {
				t.Error(err)
			}
		}
	}
	direct, reader := connect(t)
	go readSocket(reader)
	queries, database := connect(t)
	go readSocket(database)
	calling, called := connect(t)
	remote, client := rpc.NewServer(), rpc.NewClient(calling)
	if err := remote.Register(Remote{}); err != nil {
		t.Fatal(err)
	}
	go remote.ServeConn(called)
	return map[string]func(int){
		"consumeChannel": fed(1, consumeChannel), "workInPool": fed(4, workInPool), "handleAlone": fed(1, dispatch),
		"fanOut": fed(1, fanOut), "resize": fed(1, runTasks),
		"makeQueries": fed(1, func(jobs chan int, done chan bool) { makeQueries(jobs, done, queries) }),
		"readSocket":  func(n int) { askSocket(direct, n) },
		"servePage":   served(servePage, false), "serveSecurePage": served(serveSecurePage, true),
		"Answer": func(n int) { _ = client.Call("Remote.Answer", n, new(int)) },
	}
}

func TestPassesOfLoopsThatNobodyDeclared(t *testing.T) {
	if ranAlone(t) {
		return
	}
	r, loops := newRig(t), startLoops(t)
	r.record("go.sched")
	var senders sync.WaitGroup
	for _, send := range loops {
		senders.Go(func() {
			for n := range perLoop {
				send(n)
			}
		})
	}
	senders.Wait()
	r.ask(http.MethodPost, r.session+"/stop")

	found, slow := map[string]int{}, map[string]int{}
	var example *model.Request
	for _, pass := range decode[render.Listing](r, r.get("/requests?limit=1000")).Requests {
		name := model.OwnName(pass.Name)
		if found[name]++; pass.Duration >= stall {
			slow[name]++
		}
		if !pass.Inferred || loops[name] == nil {
			t.Errorf("%s is a request, of %v", pass.Name, pass.Duration)
		} else if name == "consumeChannel" && example == nil {
			example = pass
		}
	}
	for name := range loops {
		want, stalls := perLoop, perLoop/stallEvery
		if name == "readSocket" { // it answers makeQueries too
			want, stalls = 4*want, 2*stalls
		}
		if t.Logf("%s: %d of %d passes, %d slow", name, found[name], want, slow[name]); found[name] < want*9/10 || found[name] > want*11/10 || slow[name] < stalls {
			t.Errorf("want all passes of %s, once each, and %d slow ones", name, stalls)
		}
	}
	if example != nil {
		r.wantText(r.text(example.ID), fmt.Sprintf("consumeChannel #%d (inferred) took", example.ID), "handleMessage (passes_test.go:")
	}
	r.wantText(r.get("/explain?route=resize"), "1. resize #", "(inferred)")
}
