//go:build unix

// Command healthy is a sound service with its own traffic, and with one habit that looks like a fault.
package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// habits return the handler of the service's one route.
var habits = map[string]func() http.HandlerFunc{"abandoned": lookUp, "retrying": retryOnce, "mapped": readMapped, "compressing": compress}

var (
	client = &http.Client{Transport: diag.Transport(nil)}
	logger = slog.New(diag.LogHandler(nil))
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	mux := http.NewServeMux()
	mux.Handle("GET /items/{id}", habits[os.Args[1]]())
	defer diag.Mount(mux).Close()
	server := httptest.NewServer(diag.Middleware(mux))
	fmt.Println(server.URL)
	for n, tick := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; n++ {
		<-tick
		patience := time.Minute
		if os.Args[1] == "abandoned" && n%10 == 0 {
			patience = 2 * time.Millisecond
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		_, _ = get(asking, server.Client(), fmt.Sprint(server.URL, "/items/", n))
		cancel()
	}
}

func get(ctx context.Context, client *http.Client, url string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// lookUp passes on its peer's 404s, and logs an error when its client hangs up.
func lookUp() http.HandlerFunc {
	var calls atomic.Int64
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if time.Sleep(5 * time.Millisecond); calls.Add(1)%4 == 0 {
			http.NotFound(w, r)
		}
	}))
	return func(w http.ResponseWriter, r *http.Request) {
		status, err := get(r.Context(), client, peer.URL+r.URL.Path)
		if err != nil {
			logger.ErrorContext(r.Context(), "no item", "err", err)
			return
		}
		w.WriteHeader(status)
	}
}

func retryOnce() http.HandlerFunc {
	var calls atomic.Int64
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1)%3 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	return func(_ http.ResponseWriter, r *http.Request) {
		if status, _ := get(r.Context(), client, peer.URL+r.URL.Path); status != http.StatusOK {
			time.Sleep(2 * time.Millisecond)
			_, _ = get(r.Context(), client, peer.URL+r.URL.Path)
		}
	}
}

// readMapped reads a file of 1 GiB here and there, so that more and more of it is resident.
func readMapped() http.HandlerFunc {
	const size = 1 << 30
	file, err := os.CreateTemp("", "mapped")
	must(err)
	must(os.Remove(file.Name()))
	must(file.Truncate(size))
	data, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	must(err)
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data[rand.IntN(size-4096):][:4096]) }
}

// compress keeps one CPU busy.
func compress() http.HandlerFunc {
	text := make([]byte, 64<<10)
	for i := range text {
		text[i] = 'a' + byte(rand.IntN(16))
	}
	go func() {
		for archive := gzip.NewWriter(io.Discard); ; {
			_, _ = archive.Write(text)
		}
	}()
	return func(http.ResponseWriter, *http.Request) {}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
