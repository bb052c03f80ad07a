// App is a small shop that shows diagpipe at work. It makes its own traffic, and
// has faults that can be switched on, so there is always something to find.
//
//	go run ./examples/app -fault lock
//
// All that a service needs of diagpipe is in run. The shop's own events are in events.go.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

func main() {
	faults := newFaults()
	addr := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on; port 0 picks a free one")
	rate := flag.Uint("traffic", 200, "`requests` a second that the shop sends itself")
	flag.Var(faults, "fault", "`names` of faults to start with, with commas between:\n"+faults.help())
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr, *rate, faults)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "app:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, addr string, rate uint, faults *faults) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}
	gateway, err := startGateway(faults)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer gateway.close()

	// The terminal gets only errors. A session on go.log gets every level.
	terminal := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})
	slog.SetDefault(slog.New(diag.LogHandler(terminal)))
	client := &http.Client{Transport: diag.Transport(&http.Transport{MaxIdleConnsPerHost: 16})}

	shop := newShop(faults, client, gateway.url)
	defer shop.close()
	mux := http.NewServeMux()
	shop.register(mux)
	faults.register(mux)
	// On Linux, whoever is at the machine needs no token. This one is for macOS, Windows and containers.
	token := rand.Text()
	d := diag.Mount(mux, diag.WithFallbackToken(token))
	server := &http.Server{Handler: diag.Middleware(mux), ReadHeaderTimeout: 5 * time.Second}

	url := reachableURL(listener.Addr().(*net.TCPAddr))
	printWelcome(os.Stdout, url, token)

	ctx, fail := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		err = server.Serve(listener)
		fail()
	})
	serving.Go(func() { runJobs(ctx, faults) })
	sendTraffic(ctx, url, rate)
	closeErr := errors.Join(d.Close(), server.Close())
	serving.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return closeErr
	}
	return err
}

func reachableURL(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", addr.Port)
	}
	return "http://" + addr.String()
}

func printWelcome(w io.Writer, url, token string) {
	if os.Getenv("DIAG_TOKEN") != "" {
		token = `"$DIAG_TOKEN"`
	}
	curl, login := "curl -u :"+token, "  (if it asks: any user name, and the password "+token+")"
	_, _ = fmt.Fprintf(w, `The shop is open. Its dashboard:

  %[1]s/debug/diag/%[3]s

Watch its events:
  %[2]s -N '%[1]s/debug/diag/trace?providers=Shop&format=ndjson&duration=5s'
See what uses the CPU:
  %[2]s '%[1]s/debug/diag/sample?seconds=5&format=top'
Plant a fault, ask why requests are slow, and take it out again:
  curl -X PUT %[1]s/faults/lock
  %[2]s '%[1]s/debug/diag/explain?seconds=5'
  curl -X DELETE %[1]s/faults/lock
List the faults:
  curl %[1]s/faults
`, url, curl, login)
}
