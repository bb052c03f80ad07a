package planted_test

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

// Goroutines, heap and descriptors belong to a process, so each test plants its faults in a child.
const plantsVariable = "DIAGNOSE_TEST_PLANTS"

func TestMain(m *testing.M) {
	if names, ok := os.LookupEnv(plantsVariable); ok {
		runHost(strings.Split(names, ","))
		return
	}
	_ = flag.Set("test.parallel", "4") // they only wait for their children, of which more would starve each other
	os.Exit(m.Run())
}

// app is the child's server, as its plants see it.
type app struct {
	mux *http.ServeMux
	url string
}

func runHost(names []string) {
	slog.SetDefault(slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil))))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	a := app{http.NewServeMux(), "http://" + listener.Addr().String()}
	diag.Mount(a.mux)
	go http.Serve(listener, diag.Middleware(a.mux)) //nolint:errcheck // it serves until the process ends
	for _, name := range names {
		plants[name](a)
	}
	fmt.Println(a.url)
	_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func (a app) get(path string) {
	if resp, err := client.Get(a.url + path); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
}

// serve handles a path, and has clients ask for it over and over.
func (a app) serve(path string, clients int, pause time.Duration, handler http.HandlerFunc) {
	a.mux.Handle("GET "+path, handler)
	for range clients {
		every(pause, func() { a.get(path) })
	}
}

func every(pause time.Duration, do func()) {
	go func() {
		for {
			do()
			time.Sleep(pause)
		}
	}()
}

var (
	kept          [][]byte
	files         []*os.File
	garbage       []byte
	first, second sync.Mutex
)

//go:noinline
func rememberSession() { kept = append(kept, make([]byte, 512<<10)) }

func notifyNobody(c chan int) { c <- 1 }

func startNotifier(http.ResponseWriter, *http.Request) { go notifyNobody(make(chan int)) }

func transfer(both *sync.WaitGroup) {
	first.Lock()
	defer first.Unlock()
	both.Done()
	both.Wait()
	second.Lock()
	defer second.Unlock()
}

func refund(both *sync.WaitGroup) {
	second.Lock()
	defer second.Unlock()
	both.Done()
	both.Wait()
	first.Lock()
	defer first.Unlock()
}

func awaitReply(http.ResponseWriter, *http.Request) { <-make(chan int) }

func renderReport(http.ResponseWriter, *http.Request) { time.Sleep(400 * time.Millisecond) }

//go:noinline
func spin() {
	for n := 0; ; n++ {
	}
}

type node struct {
	next *node
	_    [248]byte
}

var list *node

//go:noinline
func fillCache(bytes int) {
	for range bytes / 256 {
		list = &node{next: list}
	}
}

// plants are the faults, and then their healthy twins.
var plants = map[string]func(app){
	"heap-growth":      func(app) { every(50*time.Millisecond, rememberSession) },
	"goroutine-growth": func(a app) { a.serve("/notify", 1, 20*time.Millisecond, startNotifier) },
	"deadlock": func(a app) {
		var both sync.WaitGroup
		both.Add(2)
		a.serve("/transfer", 1, 0, func(http.ResponseWriter, *http.Request) { transfer(&both) })
		a.serve("/refund", 1, 0, func(http.ResponseWriter, *http.Request) { refund(&both) })
		both.Wait()
	},
	"stuck": func(a app) {
		a.serve("/reply", 2, 0, awaitReply)
		time.Sleep(50 * time.Millisecond)
	},
	"slow-requests": func(a app) {
		n := 0
		a.serve("/report", 1, 10*time.Millisecond, func(w http.ResponseWriter, r *http.Request) {
			if n++; n%10 == 0 {
				renderReport(w, r)
			}
		})
	},
	"pool": func(a app) {
		db := openPool(1)
		a.serve("/orders", 6, 0, func(_ http.ResponseWriter, r *http.Request) { listOrders(r.Context(), db, 80*time.Millisecond) })
	},
	"errors": func(a app) {
		a.serve("/pay", 1, 50*time.Millisecond, func(w http.ResponseWriter, r *http.Request) {
			slog.ErrorContext(r.Context(), "the card was refused")
			w.WriteHeader(http.StatusBadGateway)
		})
	},
	"descriptors": func(app) {
		every(15*time.Millisecond, func() {
			f, _ := os.Open(os.DevNull)
			files = append(files, f)
		})
	},
	"threads": func(app) {
		for range 150 + 2*runtime.GOMAXPROCS(0) {
			go func() {
				runtime.LockOSThread()
				select {}
			}()
		}
	},
	"thrash": func(a app) { // under a GOMEMLIMIT of 32MiB
		fillCache(32 << 20)
		every(time.Millisecond, func() { garbage = make([]byte, 1<<20) })
	},
	"cpu": func(app) {
		for range 8 * runtime.GOMAXPROCS(0) {
			go spin()
		}
	},

	"a cache that warms up": func(app) {
		go func() {
			for range 40 {
				rememberSession()
				time.Sleep(10 * time.Millisecond)
			}
		}()
	},
	"garbage": func(app) { every(20*time.Millisecond, func() { garbage = make([]byte, 256<<10) }) },
	"workers": func(a app) {
		jobs := make(chan int)
		for range 200 {
			go func() {
				for range jobs {
				}
			}()
		}
		a.serve("/enqueue", 1, 10*time.Millisecond, func(http.ResponseWriter, *http.Request) { jobs <- 1 })
	},
	"long polls": func(a app) {
		for path, wait := range map[string]time.Duration{"/news": time.Second, "/mail": time.Hour} {
			a.serve(path, 20, 0, func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-r.Context().Done():
				case <-time.After(wait):
					w.WriteHeader(http.StatusNoContent)
				}
			})
		}
	},
	"a burst": func(app) {
		go func() {
			for range 100 {
				go time.Sleep(time.Second)
				time.Sleep(5 * time.Millisecond)
			}
		}()
	},
	"a busy mutex": func(app) {
		for range 8 {
			every(0, func() {
				first.Lock()
				defer first.Unlock()
				time.Sleep(time.Millisecond)
			})
		}
	},
	"a roomy pool": func(a app) {
		db := openPool(4)
		a.serve("/orders", 2, 10*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) { listOrders(r.Context(), db, 0) })
	},
	"heap statistics": func(a app) {
		for range 3000 {
			go time.Sleep(time.Hour)
		}
		a.mux.HandleFunc("/forced", func(w http.ResponseWriter, _ *http.Request) {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			fmt.Fprint(w, stats.NumForcedGC)
		})
	},
	"not found": func(a app) { a.serve("/missing", 1, 20*time.Millisecond, http.NotFound) },
	"a busy CPU": func(app) {
		for range runtime.GOMAXPROCS(0) {
			go compressForever()
		}
	},
}

// host is a running child.
type host struct {
	*testing.T
	url string
}

func startHost(t *testing.T, env []string, names ...string) host {
	ctx, cancel := context.WithCancel(context.Background())
	child := exec.CommandContext(ctx, os.Args[0])
	child.Env, child.Stderr = append(append(os.Environ(), env...), plantsVariable+"="+strings.Join(names, ",")), os.Stderr
	stdin, _ := child.StdinPipe()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = child.Wait() // it was killed
		runtime.KeepAlive(stdin)
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return host{t, strings.TrimSpace(url) + "/debug/diag"}
}

func (h host) call(method, path string) string {
	h.Helper()
	req, _ := http.NewRequest(method, h.url+path, nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		h.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= 300 {
		h.Fatalf("%s: %s, %v: %s", path, resp.Status, err, body)
	}
	return string(body)
}

func (h host) decode(method, path string, v any) {
	h.Helper()
	if err := json.Unmarshal([]byte(h.call(method, path)), v); err != nil {
		h.Fatal(err)
	}
}

func (h host) diagnose(path string) *render.Diagnosis {
	h.Helper()
	var report render.Diagnosis
	h.decode("GET", path, &report)
	var text strings.Builder
	_ = report.WriteText(&text)
	h.Log(text.String())
	return &report
}
