//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"time"
)

var _ = register("middleware/staying-on", stayingOn)

const stayingOnProviders = "go.runtime,go.http,go.cpu,go.sched,go.log"

// stayingOn measures the CPU that a server spends on a request, since throughput is too noisy for a
// few percent. The server is hosts/working, and with -beside the other checkout's takes turns with it.
func stayingOn() error {
	programs, remove, err := buildHosts("working")
	if err != nil {
		return err
	}
	defer remove()
	settings := []string{"", "floor", stayingOnProviders, defaultProviders, labellingProviders}
	steps := stepsFor(200 * time.Microsecond)
	var contenders []func() float64
	for _, program := range programs {
		// The trace ends a generation each second.
		host, err := startWorking(exec.Command(program, "-steps", fmt.Sprint(steps), "-for", scaled(1050*time.Millisecond).String()))
		if err != nil {
			return err
		}
		defer host.commands.Close() // which ends it
		for _, setting := range settings {
			contenders = append(contenders, func() float64 { return host.cost(setting) })
		}
	}
	r := interleave(40, contenders...)
	reportStayingOn(r, atMost)
	if *besideFlag != "" {
		fmt.Println("  in the other checkout")
		reportStayingOn(r[len(settings):], func(float64) target { return noTarget })
	}
	return nil
}

func reportStayingOn(r []series, bound func(float64) target) {
	added := func(s, base series) estimate {
		e := ratio(s, base)
		return estimate{100 * (e.value - 1), 100 * (e.low - 1), 100 * (e.high - 1)}
	}
	report("a 200 µs request's CPU, with no session", r[0].mean(), "× its work", noTarget)
	report("added by the runtime's flight recorder and profiler: the floor", added(r[1], r[0]), "%", noTarget)
	report("added by "+stayingOnProviders, added(r[2], r[0]), "%", bound(4))
	report("  above the floor", added(r[2], r[1]), "%", bound(1.5))
	report("added by the default session with no end", added(r[3], r[0]), "%", bound(1.5))
	report("  with labels, as when it has an end", added(r[4], r[0]), "%", bound(2))
}

// working is a process of hosts/working.
type working struct {
	addr     string
	commands io.WriteCloser
	answers  io.Reader
}

func startWorking(process *exec.Cmd) (*working, error) {
	process.Stderr = os.Stderr
	commands, inErr := process.StdinPipe()
	answers, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		return nil, err
	}
	w := &working{commands: commands, answers: bufio.NewReader(answers)}
	_, err := fmt.Fscanln(w.answers, &w.addr)
	return w, err
}

// cost keeps a few connections busy while the host measures a setting.
func (w *working) cost(setting string) (cost float64) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for range 8 {
		conn, err := net.Dial("tcp", w.addr)
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		clients.Go(func() {
			for answers := bufio.NewReader(conn); ; {
				_, _ = io.WriteString(conn, "GET /orders/7 HTTP/1.1\r\nHost: bench\r\n\r\n")
				resp, err := http.ReadResponse(answers, nil)
				if err != nil {
					return
				}
				_ = resp.Body.Close()
			}
		})
	}
	_, _ = fmt.Fprintln(w.commands, setting) // a host that has gone gives no answer either
	if _, err := fmt.Fscanln(w.answers, &cost); err != nil {
		panic(err)
	}
	return cost
}
