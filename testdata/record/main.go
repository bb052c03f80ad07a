// Record runs a small shop and saves recordings of it in the current folder.
// README.md, one folder up, says when and how to use it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type line struct {
	SKU   string `diag:"sku"`
	Count uint16
}

type order struct {
	ID    int64
	Note  string
	Total float64
	Ratio float32
	Paid  bool
	Flags []bool
	Small int8
	Large uint64
	Token []byte
	At    time.Time
	Took  time.Duration
	Err   error
	Lines []line
	First line
}

var (
	shop     = eventpipe.NewProvider("Shop")
	placed   = eventpipe.NewEvent[order](shop, "OrderPlaced", eventpipe.Options{Keywords: 0x1, Stack: true})
	checkout = eventpipe.NewActivity[line](shop, "Checkout", eventpipe.Options{})
	flood    = eventpipe.NewEvent[struct{ Filler []byte }](eventpipe.NewProvider("Flood"), "Filler", eventpipe.Options{Level: eventpipe.Verbose})

	query = eventpipe.NewCall[struct{ Rows int32 }](shop, "Query", eventpipe.Options{})

	cache  [][]byte
	logger = slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	prices sync.Mutex
	sink   uint64
)

func mix(x uint64) uint64 { return x*6364136223846793005 + x>>29 } // inlined

//go:noinline
func computeTax() {
	for range 20_000_000 {
		sink = mix(sink)
	}
}

func refreshRates(http.ResponseWriter, *http.Request) {
	prices.Lock()
	defer prices.Unlock()
	time.Sleep(80 * time.Millisecond)
}

func quote(w http.ResponseWriter, r *http.Request) {
	prices.Lock()
	defer prices.Unlock()
	ctx, span := checkout.Start(r.Context(), line{"hat", 2})
	defer span.End()
	pprof.Do(ctx, pprof.Labels("tenant", "acme"), func(context.Context) { computeTax() })
	placed.WriteContext(ctx, order{
		ID: 7, Note: "héllo 日本 😀 \x00\xff;\"\n\x1b[2J</script>", Total: 9.5, Ratio: float32(math.NaN()), Paid: true,
		Flags: []bool{true, false}, Small: math.MinInt8, Large: math.MaxUint64, Token: []byte{0, 1, 255},
		At: time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC), Took: time.Second, Err: errors.New("declined"),
		Lines: []line{{"hat", 2}, {"cap", 1}}, First: line{"hat", 2},
	})
	placed.Write(order{})
	span.Fail(errors.New("card declined"))
	logger.ErrorContext(ctx, "cannot charge", "user", "bob", slog.Group("card", "tries", 3))
	w.WriteHeader(http.StatusBadGateway)
}

//go:noinline
func total[T int32 | uint64](x T) T {
	for range 40_000_000 {
		x = x*31 + 7
	}
	return x
}

// reindex is background work that makes a call, computes, and keeps memory.
func reindex() {
	ctx, job := diag.StartJob(context.Background(), "Reindex")
	defer job.End()
	_, call := query.Start(ctx, eventpipe.Work{Name: "select sku from items", System: "PostgreSQL"}, struct{ Rows int32 }{3})
	time.Sleep(20 * time.Millisecond)
	call.End()
	sink = total(sink)
	cache = append(cache, make([]byte, 16<<20))
	runtime.GC()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func call(method, url string) (body []byte, location string) {
	r, err := http.NewRequest(method, url, nil)
	check(err)
	response, err := (&http.Client{Transport: diag.Transport(http.DefaultTransport)}).Do(r)
	check(err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	check(err)
	if response.Header.Get("Content-Type") == "application/problem+json" {
		log.Fatalf("%s: %s", url, body)
	}
	if u, err := response.Location(); err == nil {
		location = u.String()
	}
	return body, location
}

func main() {
	captures, err := os.MkdirTemp("", "captures")
	check(err)
	defer os.RemoveAll(captures)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /rates", refreshRates)
	mux.HandleFunc("GET /quote", quote)
	d := diag.Mount(mux, diag.WithCaptureDir(captures), diag.WithAuthorizer(func(*http.Request) error { return nil }))
	host := httptest.NewServer(diag.Middleware(mux))
	defer host.Close()
	base := host.URL + "/debug/diag"

	traffic := func() {
		var wg sync.WaitGroup
		wg.Go(func() { call("GET", host.URL+"/rates") })
		time.Sleep(10 * time.Millisecond)
		call("GET", host.URL+"/quote")
		wg.Wait()
	}
	record := func(name, parameters string, work func(), filter string) {
		_, session := call("POST", fmt.Sprintf("%s/sessions?name=%s&%s", base, name, parameters))
		work()
		call("POST", session+"/stop")
		file, _ := call("GET", session+"/trace?"+filter)
		check(os.WriteFile(name+".nettrace", file, 0o600))
	}
	gauge := eventpipe.NewGauge(shop, "queue.depth", "items", func() float64 { return 3 })
	defer gauge.Close()
	record("events", "providers=Shop,go.http,go.log,go.runtime,go.cpu:::hz=200", traffic, "")
	record("job", "providers=@request,@call,go.cpu:::hz=200,go.heap", reindex, "")
	record("wall", "providers=go.wall:::hz=50", traffic, "")
	record("lost", "providers=Flood,Shop&buffer=64KiB&retain=64KiB", func() {
		for range 2000 {
			flood.Write(struct{ Filler []byte }{make([]byte, 500)})
		}
		time.Sleep(50 * time.Millisecond)
		traffic()
	}, "where=Shop/*")

	call("POST", base+"/triggers?name=failed&providers=go.http,go.sched&when=go.http/Request+status>=500&after=100ms")
	traffic()
	time.Sleep(time.Second)
	check(d.Close())
	saved, err := filepath.Glob(filepath.Join(captures, "*.nettrace"))
	check(err)
	file, err := os.ReadFile(saved[0])
	check(err)
	check(os.WriteFile("capture.nettrace", file, 0o600))
}
