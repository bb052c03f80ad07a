//go:build linux && cgo

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/google/pprof/profile"
)

const prefix = "/debug/diag"

// client calls the process's own server.
type client struct {
	*http.Client
	url string
}

// statusError is a response that is not a success.
type statusError struct {
	code int
	text string
}

func (e statusError) Error() string { return e.text }

// call makes a request and passes the body to read, or discards it.
func (c client) call(method, path string, read func(io.Reader) error) error {
	r, err := http.NewRequest(method, c.url+path, nil)
	if err != nil {
		return err
	}
	response, err := c.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		body, _ := io.ReadAll(response.Body)
		return statusError{response.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, body)}
	}
	if read != nil {
		return read(response.Body)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// refusals counts the times that insist had to ask again.
var refusals atomic.Int64

// insist asks until the server has memory for the answer, since reads share one part of
// the limit. If that memory never comes back, the chore hangs, which fails the soak.
func (c client) insist(path string, read func(io.Reader) error) error {
	for {
		err := c.call("GET", prefix+path, read)
		if err == nil || unless(err, http.StatusTooManyRequests) != nil {
			return err
		}
		refusals.Add(1)
		time.Sleep(100 * time.Millisecond)
	}
}

// unless forgives the statuses with which a server under pressure rightly refuses.
func unless(err error, codes ...int) error {
	refusal, _ := errors.AsType[statusError](err)
	for _, code := range codes {
		if refusal.code == code {
			return nil
		}
	}
	return err
}

func into(v any) func(io.Reader) error {
	return func(r io.Reader) error { return json.NewDecoder(r).Decode(v) }
}

func (c client) start(query string) (path string, err error) {
	var session struct{ ID string }
	err = c.call("POST", prefix+"/sessions?"+query, into(&session))
	return prefix + "/sessions/" + session.ID, err
}

// count reads a stream, checks that its events and losses add up to what its End
// says was offered, and returns that.
func count(stream io.Reader) (uint64, error) {
	var seen uint64
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		if line := lines.Bytes(); !bytes.Contains(line[:min(len(line), 100)], []byte(`"provider":"diag"`)) {
			seen++
			continue
		}
		var record struct {
			Seq    uint64
			Event  string
			Fields struct{ Count, Offered uint64 }
		}
		err := json.Unmarshal(lines.Bytes(), &record)
		seen += record.Fields.Count
		switch {
		case err == nil && record.Event == "End" && record.Fields.Offered == seen:
			return seen, nil
		case err != nil || record.Event == "End" || record.Seq != seen:
			return 0, fmt.Errorf("after %d events comes %s", seen, lines.Bytes())
		}
	}
	return 0, errors.Join(errors.New("the stream has no End"), lines.Err())
}

// openLedger starts a session that sees every event of the run. audit ends it, and
// checks it against what the writers counted.
func (c client) openLedger() (audit func() error, err error) {
	session, err := c.start("providers=Soak&duration=forever&buffer=256KiB")
	if err != nil {
		return nil, err
	}
	result := make(chan error, 1)
	go func() {
		result <- c.call("GET", session+"/events", func(stream io.Reader) error {
			seen, err := count(stream)
			fmt.Printf("%10d  events written; the stream accounts for %d\n", written.Load(), seen)
			if err == nil && seen != written.Load() {
				err = errors.New("the counts differ")
			}
			return err
		})
	}()
	return func() error { return errors.Join(c.call("POST", session+"/stop", nil), <-result) }, nil
}

// userChores are what people do to the server.
func (c client) userChores() map[string]chore {
	return map[string]chore{
		"sessions, each counted": {20 * time.Millisecond, c.churn},
		"profiles":               {200 * time.Millisecond, c.profile},
		"exports":                {200 * time.Millisecond, c.export},
		"clients that drop":      {50 * time.Millisecond, c.drop},
		"questions":              {500 * time.Millisecond, c.ask},
		"walks of the heap":      {500 * time.Millisecond, c.walk},
		"checks of the limit":    {100 * time.Millisecond, c.checkLimit},
	}
}

func (c client) churn(turn int) error {
	providers := []string{"Soak", "Soak,go.cpu", "go.*,Work", "Soak,go.log,go.runtime:::interval=10ms"}[turn%4]
	buffer := []string{"4KiB", "64KiB", "8MiB"}[turn%3]
	session, err := c.start("duration=100ms&providers=" + providers + "&buffer=" + buffer)
	if err != nil {
		return err
	}
	err = c.call("GET", session+"/events", func(stream io.Reader) error {
		_, err := count(stream)
		return err
	})
	if err == nil && turn%2 == 0 { // the others stay until memory is needed
		err = c.call("DELETE", session, nil)
	}
	return unless(err, http.StatusGone)
}

func (c client) profile(turn int) error {
	paths := []string{
		"/sample?seconds=0.5", "/sample?seconds=0.5&mode=wall", "/sample?seconds=0.3&hz=5000", "/pprof/profile?seconds=1",
		"/sample?seconds=0.5&engine=perf", "/sample?seconds=0.3&mode=wall&engine=snapshot", "/pprof/mutex?seconds=1",
	}
	err := c.insist(paths[turn%len(paths)], func(body io.Reader) error {
		_, err := profile.Parse(body)
		return err
	})
	return unless(err, http.StatusNotImplemented) // where perf is not allowed
}

func (c client) export(turn int) error {
	formats := []string{"nettrace", "chrome", "speedscope", "html", "folded", "top"}
	if turn%3 == 2 {
		return c.insist("/explain?seconds=0.5", nil)
	}
	return c.insist("/trace?duration=200ms&providers=Soak,Work,go.cpu,go.http&format="+formats[turn/3%len(formats)], nil)
}

func (c client) ask(turn int) error {
	paths := []string{"/diagnose?seconds=1", "/goroutines?seconds=0.5", "/sample?mode=alloc&seconds=0.5"}
	return c.insist(paths[turn%len(paths)], nil)
}

func (c client) walk(turn int) error {
	var heap struct{ FoundBytes int64 }
	err := c.insist([]string{"/heap?format=json", "/heap?format=json&seconds=1"}[turn%2], into(&heap))
	if err == nil && heap.FoundBytes == 0 {
		return errors.New("the walk found nothing")
	}
	return err
}

// drop leaves with no goodbye, in the middle of a stream, a profile or a WebSocket.
func (c client) drop(turn int) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(1+turn%50)*time.Millisecond)
	defer cancel()
	if turn%3 == 0 {
		session, err := c.start("providers=Soak&idle=200ms")
		if err != nil {
			return err
		}
		if conn, _, err := websocket.Dial(ctx, c.url+session+"/events", nil); err == nil {
			<-ctx.Done()
			_ = conn.CloseNow()
		}
		return nil
	}
	path := []string{"/trace?providers=Soak,go.cpu&duration=1h", "/sample?seconds=3600"}[turn%2]
	r, err := http.NewRequestWithContext(ctx, "GET", c.url+prefix+path, nil)
	if err != nil {
		return err
	}
	if response, err := c.Do(r); err == nil {
		<-ctx.Done()
		_ = response.Body.Close()
	}
	return nil
}

func (c client) checkLimit(int) error {
	var info struct{ Memory struct{ Used int64 } }
	if err := c.call("GET", prefix+"/info", into(&info)); err != nil {
		return err
	}
	if info.Memory.Used > memoryLimit {
		return fmt.Errorf("%d bytes are in use", info.Memory.Used)
	}
	return nil
}
