//go:build unix

package drivers

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/nats-io/nats.go"

	"github.com/diagpipe/diagpipe/diag"
)

// startNATS returns a connection to a server of the test's own.
func startNATS(t *testing.T) *nats.Conn {
	path, err := exec.LookPath("nats-server")
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/nats-server")
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
	server := exec.CommandContext(t.Context(), path, "--addr", "127.0.0.1", "--port", "-1")
	log, err := server.StderrPipe()
	check(t, err, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it was killed
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, address, ok := strings.Cut(lines.Text(), "Listening for client connections on "); ok {
			conn, err := nats.Connect(address)
			check(t, err)
			t.Cleanup(conn.Close)
			return conn
		}
	}
	t.Fatal("nats-server did not start")
	return nil
}

//go:noinline
func askSupplier(d time.Duration) { time.Sleep(d) }

type stockKeeper time.Duration

func (k stockKeeper) onMessage(*nats.Msg) { askSupplier(time.Duration(k)) }

func (k stockKeeper) ProcessTask(context.Context, *asynq.Task) error {
	askSupplier(time.Duration(k))
	return nil
}

// backlogsUnder gives NATS and asynq 25 items a second each, and returns what a diagnosis says of backlogs.
func backlogsUnder(t *testing.T, keeper stockKeeper, seconds string) (said string) {
	conn := startNATS(t)
	check(t, second(conn.Subscribe("stock", keeper.onMessage)), second(conn.Subscribe("other", func(*nats.Msg) {})))
	options, err := asynq.ParseRedisURI(servers(t).RedisURL)
	check(t, err)
	client := asynq.NewClient(options)
	defer client.Close()
	worker := asynq.NewServer(options, asynq.Config{Concurrency: 2, Queues: map[string]int{t.Name(): 1}, LogLevel: asynq.FatalLevel})
	check(t, worker.Start(keeper))
	defer worker.Shutdown()

	ctx, stop := context.WithCancel(t.Context())
	var producing sync.WaitGroup
	defer producing.Wait()
	defer stop()
	underWay := make(chan struct{})
	producing.Go(func() {
		for n, tick := 0, time.Tick(40*time.Millisecond); ctx.Err() == nil; n++ {
			_ = conn.Publish("stock", nil) // a failure shows as a missing finding
			_, _ = client.Enqueue(asynq.NewTask("stock", nil), asynq.Queue(t.Name()))
			if <-tick; n == 40 { // asynq sleeps for up to 1.5 s at an empty queue
				close(underWay)
			}
		}
	})
	<-underWay

	mux := http.NewServeMux()
	defer diag.Mount(mux, diag.WithToken("backlog")).Close()
	request, answer := httptest.NewRequest(http.MethodGet, "/debug/diag/diagnose?format=json&seconds="+seconds, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer backlog")
	mux.ServeHTTP(answer, request)
	var diagnosis struct {
		Findings []struct{ Kind, Summary string }
		Unknown  []struct{ Kind, Reason string }
	}
	check(t, json.Unmarshal(answer.Body.Bytes(), &diagnosis))
	for _, f := range diagnosis.Findings {
		if f.Kind == "backlog" {
			said += f.Summary + "\n"
		}
	}
	for _, u := range diagnosis.Unknown {
		if u.Kind == "backlog" {
			said += "Cannot tell: " + u.Reason
		}
	}
	t.Log(said)
	return said
}

func TestBacklogsOfNATSAndAsynq(t *testing.T) {
	const slow = stockKeeper(200 * time.Millisecond)
	t.Run("slow", func(t *testing.T) {
		said := backlogsUnder(t, slow, "3")
		for _, phrase := range []string{"onMessage (backlog_test.go:", "from NATS", "ProcessTask (backlog_test.go:", "from asynq", "2 at a time", "askSupplier"} {
			if !strings.Contains(said, phrase) || strings.Count(said, "cannot keep up") != 2 {
				t.Errorf("two findings should say %q", phrase)
			}
		}
	})
	t.Run("quick", func(t *testing.T) {
		if backlogsUnder(t, stockKeeper(2*time.Millisecond), "3") != "" {
			t.Error("consumers that keep up are told of")
		}
	})
	t.Run("brief", func(t *testing.T) {
		if !strings.HasPrefix(backlogsUnder(t, slow, "1"), "Cannot tell") {
			t.Error("a second is taken to be enough")
		}
	})
}
