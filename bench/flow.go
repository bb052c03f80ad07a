//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/diag"
)

var (
	_ = register("flow/loss", flowLoss)
	_ = register("flow/websocket", websocketRate)
	_ = register("flow/delivery", websocketDelivery)
	_ = register("flow/idle", idleSession)
	_ = register("flow/stop", stopUnderLoad)
)

// writeAt writes from so many goroutines for d, at rate events a second in all or
// flat out if that is 0, and returns the rate that they reached.
func writeAt(writers int, rate float64, d time.Duration) float64 {
	written := make([]int, writers)
	write := writeOrders(orderEvent, usualSKU)
	start := time.Now()
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for elapsed := time.Duration(0); elapsed < d; {
				elapsed = time.Since(start)
				n := 10_000
				if rate > 0 {
					n = int(min(elapsed, d).Seconds()*rate)/writers - written[w]
					time.Sleep(time.Millisecond)
				}
				write(n)
				written[w] += n
			}
		})
	}
	wg.Wait()
	total := 0
	for _, n := range written {
		total += n
	}
	return float64(total) / max(d, time.Since(start)).Seconds()
}

func flowLoss() error {
	for _, load := range []struct {
		what    string
		writers int
		rate    float64
		reach   target
	}{
		{"two writers at 5M events/s", 2, 5e6, atMost(0)},
		{"64 writers at 5M events/s", 64, 5e6, atMost(1)},
		{"one writer flat out", 1, 0, atMost(0)},
		{"two writers flat out", 2, 0, noTarget},
	} {
		var t tally
		var rate float64
		t.recorded(1, func() { rate = writeAt(load.writers, load.rate, scaled(10*time.Second)) })
		report(load.what+": dropped", t.lostPercent(), "%", load.reach)
		report("  rate reached", exactly(rate/1e6), "M/s", noTarget)
	}
	return nil
}

// mounted is a diagnostics server on loopback.
type mounted struct {
	url   string
	close func()
}

func mount() mounted {
	mux := http.NewServeMux()
	d := diag.Mount(mux, letIn)
	server := httptest.NewServer(mux)
	return mounted{server.URL + "/debug/diag", func() { _ = d.Close(); server.Close() }}
}

// startSession returns the address of a new session of the default sizes.
func (m mounted) startSession() (string, error) {
	response, err := http.Post(m.url+"/sessions?providers=Bench", "", nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var session struct{ ID, Detail string }
	if err := json.NewDecoder(response.Body).Decode(&session); err != nil || session.ID == "" {
		return "", fmt.Errorf("starting a session: %s %s", response.Status, session.Detail)
	}
	return m.url + "/sessions/" + session.ID, nil
}

// stream runs load while a WebSocket client passes each message of a new session to got.
func (m mounted) stream(load func(), got func(lines []byte)) error {
	session, err := m.startSession()
	if err != nil {
		return err
	}
	conn, _, err := (&websocket.Dialer{ReadBufferSize: 256 << 10}).Dial("ws"+strings.TrimPrefix(session, "http")+"/events", nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		load()
		if response, err := http.Post(session+"/stop", "", nil); err == nil {
			response.Body.Close()
		}
	})
	var message bytes.Buffer
	for {
		_, r, err := conn.NextReader()
		if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			return nil
		}
		if message.Reset(); err == nil {
			_, err = io.Copy(&message, r)
		}
		if err != nil {
			return err
		}
		got(message.Bytes())
	}
}

// websocketRate runs the writer, the server and the client on the same machine.
func websocketRate() error {
	m := mount()
	defer m.close()
	for _, step := range []struct {
		rate  float64
		reach target
	}{{1e6, atMost(0)}, {2e6, atMost(0)}, {4e6, noTarget}} {
		var received int
		var end struct{ Fields struct{ Offered int } }
		start := time.Now()
		err := m.stream(func() { writeAt(1, step.rate, scaled(10*time.Second)) }, func(lines []byte) {
			received += bytes.Count(lines, []byte("\n")) - bytes.Count(lines, []byte(`"diag"`))
			if last := lines[bytes.LastIndexByte(lines[:len(lines)-1], '\n')+1:]; bytes.Contains(last, []byte(`"End"`)) {
				_ = json.Unmarshal(last, &end) // a failure leaves Offered 0
			}
		})
		if err != nil || end.Fields.Offered == 0 {
			return fmt.Errorf("the stream had no End: %w", err)
		}
		report(fmt.Sprintf("one client at %gM events/s: lost", step.rate/1e6), exactly(100-100*float64(received)/float64(end.Fields.Offered)), "%", step.reach)
		report("  rate received", exactly(float64(received)/time.Since(start).Seconds()/1e6), "M/s", noTarget)
	}
	return nil
}

func websocketDelivery() error {
	m := mount()
	defer m.close()
	var delays series
	start := time.Now()
	err := m.stream(func() {
		for n := time.Duration(1); n*time.Millisecond <= scaled(10*time.Second); n++ {
			time.Sleep(n*time.Millisecond - time.Since(start))
			orderEvent.Write(benchOrder{ID: int64(time.Since(start))})
		}
	}, func(lines []byte) {
		now := time.Since(start)
		for line := range bytes.Lines(lines) {
			var e struct{ Fields struct{ ID time.Duration } }
			if json.Unmarshal(line, &e) == nil && e.Fields.ID > 0 {
				delays = append(delays, (now-e.Fields.ID).Seconds()*1e3)
			}
		}
	})
	if err != nil {
		return err
	}
	report("Write to client at 1,000 events/s: median", exactly(delays.quantile(0.5)), "ms", noTarget)
	report("  p99", exactly(delays.quantile(0.99)), "ms", atMost(25))
	return nil
}

func idleSession() error {
	m := mount()
	defer m.close()
	return m.stream(func() {
		time.Sleep(time.Second)
		start, before := time.Now(), processCPU()
		time.Sleep(scaled(10 * time.Second))
		report("an open session and its client, with no events", exactly(100*float64(processCPU()-before)/float64(time.Since(start))), "% of a core", atMost(0.1))
	}, func([]byte) {})
}

// stopUnderLoad times whole requests from curl, whose process the load does not share.
// A request that does nothing shows what Go's scheduler alone costs there.
func stopUnderLoad() error {
	m := mount()
	defer m.close()
	write := writeOrders(orderEvent, usualSKU)
	defer keepBusy(runtime.GOMAXPROCS(0), func() { write(1000) })()
	var stops, nothings series
	for range max(int(200**scaleFlag), 1) {
		session, err := m.startSession()
		if err != nil {
			return err
		}
		for _, request := range []struct {
			times       *series
			method, url string
		}{{&nothings, "GET", strings.TrimSuffix(m.url, "/debug/diag")}, {&stops, "POST", session + "/stop"}} {
			out, err := exec.Command("curl", "-sS", "-o", "/dev/null", "-w", "%{time_total} %{http_code}", "-X", request.method, request.url).Output()
			took, status, _ := strings.Cut(string(out), " ")
			seconds, _ := strconv.ParseFloat(took, 64)
			if err != nil || request.times == &stops && status != "200" {
				return fmt.Errorf("curl %s gave %q: %w", request.url, out, err)
			}
			*request.times = append(*request.times, seconds*1e3)
		}
	}
	report("stop, a writer flat out on every P: median", exactly(stops.quantile(0.5)), "ms", noTarget)
	report("  p99", exactly(stops.quantile(0.99)), "ms", atMost(50))
	report("  p99 of the host's own 404, beside it", exactly(nothings.quantile(0.99)), "ms", noTarget)
	return nil
}
