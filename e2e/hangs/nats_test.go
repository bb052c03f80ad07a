//go:build linux

package hangs

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

var (
	natsBuild      = build("nats", "./testdata/nats")
	plainNATSBuild = build("nats-server", "github.com/nats-io/nats-server/v2")
)

// natsWays start a server, and return it with the target that a user would name.
var natsWays = map[string]func(*testing.T) (*service, string){
	"one import": func(t *testing.T) (*service, string) {
		s := start(t, natsBuild(), "")
		return s, fmt.Sprint("pid:", s.Process.Pid)
	},
	"only pprof": startPlainNATS,
}

// startPlainNATS starts nats-server's own main, with its profiling port.
func startPlainNATS(t *testing.T) (s *service, target string) {
	s = &service{Cmd: exec.CommandContext(t.Context(), plainNATSBuild(), "--addr", "127.0.0.1", "--port", "-1", "--profile", "-1"), t: t}
	log, _ := s.StderrPipe()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Wait() })
	for lines := bufio.NewScanner(log); s.url == "" || target == ""; {
		if !lines.Scan() {
			t.Fatal("nats-server did not start:", lines.Text())
		}
		if _, port, ok := strings.Cut(lines.Text(), "profiling port: "); ok {
			target = "127.0.0.1:" + port
		} else if _, address, ok := strings.Cut(lines.Text(), "client connections on "); ok {
			s.url = address
		}
	}
	return s, target
}

// eachNATS runs a test with each way in, on a server that has traffic.
func eachNATS(t *testing.T, test func(t *testing.T, s *service, target string)) {
	command() // the traffic is for a limited time
	for name, way := range natsWays {
		for run := range *healthyRuns {
			t.Run(fmt.Sprint(name, "/", run), func(t *testing.T) {
				s, target := way(t)
				s.sendTraffic()
				test(t, s, target)
			})
		}
	}
}

type natsFinding struct{ Kind, Severity, Summary, Command string }

// diagnoseTarget asks as a user would, with no token.
func (s *service) diagnoseTarget(target string) (findings []natsFinding) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), command(), "diagnose", target, "--seconds", "3", "--format", "json")
	cmd.Stderr = s.t.Output()
	out, err := cmd.Output()
	var answer struct{ Findings []natsFinding }
	if err != nil || json.Unmarshal(out, &answer) != nil {
		s.t.Fatal(err, string(out))
	}
	s.t.Logf("%+v", answer.Findings)
	return answer.Findings
}

// repeat calls step with a connection of its own, with a pause after each, until the test ends.
func (s *service) repeat(pause time.Duration, step func(*nats.Conn)) {
	conn := s.connect()
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			step(conn)
		}
	})
}

func (s *service) connect() *nats.Conn {
	conn, err := nats.Connect(s.url, nats.Timeout(time.Minute), nats.NoReconnect(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(conn.Close)
	return conn
}

// sendTraffic keeps up messages to several subscribers, and requests with replies.
func (s *service) sendTraffic() {
	for range 3 {
		conn := s.connect()
		_, _ = conn.Subscribe("orders", func(*nats.Msg) {})
		_, _ = conn.QueueSubscribe("prices", "workers", func(m *nats.Msg) { _ = m.Respond(m.Data) })
		if err := conn.Flush(); err != nil {
			s.t.Fatal(err)
		}
	}
	for range 2 {
		s.repeat(2*time.Millisecond, func(c *nats.Conn) { _ = c.Publish("orders", make([]byte, 1024)) })
		s.repeat(2*time.Millisecond, func(c *nats.Conn) { _, _ = c.Request("prices", []byte("7"), time.Second) })
	}
}

func TestHealthyNATSServerRaisesNoWarning(t *testing.T) {
	eachNATS(t, func(t *testing.T, s *service, target string) {
		for _, f := range s.diagnoseTarget(target) {
			if f.Severity != "note" {
				t.Errorf("%+v", f)
			}
		}
	})
}

func TestNATSSubscriberThatStopsReading(t *testing.T) {
	eachNATS(t, func(t *testing.T, s *service, target string) {
		subscriber, err := net.Dial("tcp", s.url)
		if err != nil {
			t.Fatal(err)
		}
		defer subscriber.Close()
		fmt.Fprint(subscriber, "CONNECT {\"verbose\":false}\r\nSUB images 1\r\nPING\r\n")
		for lines := bufio.NewScanner(subscriber); lines.Scan() && lines.Text() != "PONG"; {
		}
		// More than the kernel holds for the subscriber.
		image, publisher := make([]byte, 64<<10), s.connect()
		for range 256 {
			_ = publisher.Publish("images", image)
		}
		if err := publisher.FlushTimeout(time.Minute); err != nil {
			t.Fatal(err)
		}
		s.repeat(20*time.Millisecond, func(c *nats.Conn) { _ = c.Publish("images", image) })

		findings := s.diagnoseTarget(target)
		if len(findings) == 0 || findings[0].Severity == "note" || !strings.Contains(findings[0].Summary, "server.(*client).flushOutbound") {
			t.Errorf("the first finding should name flushOutbound: %+v", findings)
		}
	})
}
