package question_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/cgroup"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const mib = 1 << 20

// Each host is a process of its own. It has a large heap and allocates nothing, so it does
// not collect by itself.
func TestAskingACrowdedHostStaysWithinTheRoom(t *testing.T) {
	if rt.Race {
		t.Skip("under the race detector so many goroutines take gigabytes")
	}
	for name, c := range map[string]struct {
		goroutines, depth int
		limit             int64
		blackBox          bool
		path, want        string
	}{
		"diagnose":        {goroutines: 30_000, depth: 20, limit: 51, path: "/diagnose?seconds=2"},
		"black box":       {goroutines: 20_000, depth: 40, limit: 32, blackBox: true, path: "/trace?providers=go.runtime&seconds=2"},
		"explain":         {goroutines: 50_000, limit: 64, path: "/explain?seconds=2"},
		"goroutines":      {goroutines: 100_000, depth: 4, limit: 64, path: "/goroutines?seconds=2", want: "question_test.park"},
		"too deep":        {goroutines: 20_000, depth: 100, limit: 16, path: "/goroutines?seconds=0.2", want: "no room to look at the stacks"},
		"pprof":           {goroutines: 20_000, depth: 100, limit: 16, path: "/pprof/goroutine", want: "no room to look at the stacks"},
		"pprof as text":   {goroutines: 5_000, depth: 50, limit: 16, path: "/pprof/goroutine?debug=2", want: "goroutines: the server's memory limit"},
		"a trace of them": {goroutines: 50_000, limit: 16, path: "/pprof/trace", want: "too many goroutines to trace"},
	} {
		t.Run(name, func(t *testing.T) {
			const inHost = "DIAG_TEST_CROWDED_HOST"
			if os.Getenv(inHost) == "" {
				t.Parallel()
				host := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
				host.Env = append(os.Environ(), inHost+"=1")
				if out, err := host.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s", err, out)
				}
				return
			}
			if !rt.Fast && name == "goroutines" { // the public goroutine profile leaves four times the garbage
				c.limit *= 4
			}
			data := make([]byte, 512*mib)
			defer runtime.KeepAlive(data)
			var parked sync.WaitGroup
			parked.Add(c.goroutines)
			for range c.goroutines {
				go park(c.depth, &parked)
			}
			parked.Wait()
			options := []diag.Option{diag.WithMemoryLimit(c.limit * mib), diag.WithAuthorizer(func(*http.Request) error { return nil })}
			if c.blackBox {
				options = append(options, diag.WithBlackBox(t.TempDir()))
			}
			answer := &lastBytes{ResponseRecorder: httptest.NewRecorder()}
			added := residentAddedBy(t, func() {
				mux := http.NewServeMux()
				defer diag.Mount(mux, options...).Close()
				mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/diag"+c.path, nil))
			})
			refused := c.want != "" && answer.Code == http.StatusTooManyRequests
			if added > c.limit*mib || answer.Code != http.StatusOK && !refused || !strings.Contains(answer.Body.String(), c.want) {
				t.Errorf("it added %d MiB of at most %d, and answered %d: %s", added/mib, c.limit, answer.Code, answer.Body)
			}
		})
	}
}

//go:noinline
func park(depth int, parked *sync.WaitGroup) {
	if depth > 0 {
		park(depth-1, parked)
		return
	}
	parked.Done()
	<-make(chan struct{})
}

// lastBytes keeps only the end of a long answer, which would otherwise count as added memory.
type lastBytes struct{ *httptest.ResponseRecorder }

func (w *lastBytes) Write(p []byte) (int, error) {
	w.Body.Next(max(w.Body.Len()-16<<10, 0))
	return w.ResponseRecorder.Write(p)
}

func residentAddedBy(t *testing.T, work func()) int64 {
	peak := func() int64 {
		status, err := os.ReadFile("/proc/self/status")
		if err != nil {
			t.Fatal(err)
		}
		return cgroup.Value(string(status), "VmHWM:") << 10
	}
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		t.Skip("the peak cannot be reset:", err)
	}
	before := peak()
	work()
	return peak() - before
}
