//go:build linux && cgo

// Soak does to one process, all at once, everything that could upset diagpipe or
// its host. Then it looks hard at a big host and at a small one. It fails on a crash, a
// hang, a long pause, memory past the limit, a leak or a miscount.
//
//	go run -C e2e ./soak -for 10m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

const (
	memoryLimit = 64 << 20
	// patience is how long one turn of a chore may take before it counts as a hang.
	patience = 2 * time.Minute
)

// chore is one kind of trouble, made over and over.
type chore struct {
	pause time.Duration
	do    func(turn int) error
}

func main() {
	length := flag.Duration("for", 10*time.Minute, "how long each host goes on")
	only := flag.String("host", "", "run only this host: busy, big or small")
	flag.Parse()
	debug.SetTraceback("all")
	if err := run(*only, *length); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

var hosts = map[string]func(length time.Duration, box diag.Option) error{"busy": busyHost, "big": bigHost, "small": smallHost}

func run(only string, length time.Duration) error {
	if only == "big" && os.Getenv("GODEBUG") != exactCollections {
		return inChild(only, length, "GODEBUG="+exactCollections)
	}
	if host := hosts[only]; host != nil {
		return withBlackBox(func(box diag.Option) error { return host(length, box) })
	} else if only != "" {
		return fmt.Errorf("there is no host %q", only)
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		fmt.Printf("the %s host\n", name)
		if err := inChild(name, length); err != nil {
			return err
		}
	}
	fmt.Println("soak: no crash, hang, long pause, leak or miscount")
	return nil
}

func inChild(host string, length time.Duration, variables ...string) error {
	child := exec.Command(os.Args[0], "-host", host, "-for", length.String())
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), variables...), os.Stdout, os.Stderr
	if err := child.Run(); err != nil {
		return fmt.Errorf("the %s host: %w", host, err)
	}
	return nil
}

// busyHost does everything at once.
func busyHost(length time.Duration, box diag.Option) error {
	census := leaktest.Take()
	slog.SetDefault(slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil))))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /work", serveWork)
	d := diag.Mount(mux, letIn, box, diag.WithMemoryLimit(memoryLimit), diag.WithTrigger(diag.Trigger{
		Providers: "go.http,go.cpu", When: "go.http/Request duration > 1ms", Before: time.Second, After: time.Second, Cooldown: 5 * time.Second, Limit: 1000,
	}))
	server := httptest.NewServer(diag.Middleware(mux))
	c := client{&http.Client{Transport: diag.Transport(server.Client().Transport)}, server.URL}

	audit, err := c.openLedger()
	if err != nil {
		return err
	}
	chores := hostChores(c)
	maps.Copy(chores, c.userChores())
	err = errors.Join(repeat(chores, length), watched("the audit", audit))
	fmt.Printf("%10d  reads refused for memory, and answered later\n", refusals.Load())

	err = errors.Join(err, watched("Close", d.Close))
	server.Close()
	if left := census.Wait(15 * time.Second); len(left) > 0 {
		err = errors.Join(err, fmt.Errorf("left behind:\n%s", strings.Join(left, "\n")))
	}
	if panics := fault.Contained(); panics.Count > 0 {
		err = errors.Join(err, fmt.Errorf("%d panics were contained, the last: %s", panics.Count, panics.Last))
	}
	return errors.Join(err, checkMemory())
}

// repeat runs every chore until the time is up or one fails.
func repeat(chores map[string]chore, length time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	names := slices.Sorted(maps.Keys(chores))
	turns, errs := make([]int, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() {
			for ; ctx.Err() == nil; turns[i]++ {
				if errs[i] = watched(name, func() error { return chores[name].do(turns[i]) }); errs[i] != nil {
					cancel()
				}
				time.Sleep(chores[name].pause)
			}
		})
	}
	wg.Wait()
	for i, name := range names {
		fmt.Printf("%10d  %s\n", turns[i], name)
	}
	return errors.Join(errs...)
}

// watched runs do, and ends the process with every stack if it hangs.
func watched(name string, do func() error) error {
	defer time.AfterFunc(patience, func() { panic(name + " hangs") }).Stop()
	if err := do(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// checkMemory fails if much is still held, on Go's heap or outside it, after Close.
func checkMemory() error {
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	resident, err := residentBytes()
	if err != nil {
		return err
	}
	fmt.Printf("after Close: %d MiB on the heap, %d MiB resident\n", stats.HeapAlloc>>20, resident>>20)
	if stats.HeapAlloc > memoryLimit/4 || resident > memoryLimit {
		return errors.New("memory has leaked")
	}
	return nil
}

// letIn lets the soak ask its own process.
var letIn = diag.WithAuthorizer(func(*http.Request) error { return nil })
