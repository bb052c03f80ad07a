//go:build linux && cgo

// Mortal is a service with a black box, which dies in the way that a request asks for. It
// prints its address, and closes its server properly when its standard input ends.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"go.uber.org/zap"

	"github.com/diagpipe/diagpipe/diag"
)

var (
	before   = flag.String("before", "", "set this `file` as the crash output before mounting")
	after    = flag.String("after", "", "set this `file` as the crash output after mounting")
	handler  = flag.Bool("handler", false, "log each capture that is handed over")
	redirect = flag.Bool("redirect", false, "lead the log package to zap before mounting")

	// linger is how long main waits after Close, for a crash that is due.
	linger time.Duration
	// onPanic is given what main recovers after Close.
	onPanic func(any)

	logger = slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	inMain = make(chan func())
)

func main() {
	flag.Parse()
	setCrashOutput(*before)
	if *redirect {
		zap.RedirectStdLog(zap.Must(zap.NewProduction()))
	}
	mux := http.NewServeMux()
	var options []diag.Option
	if *handler {
		options = append(options, diag.WithCaptureHandler(func(_ context.Context, c diag.Capture) { log.Println("handed", c.ID, c.Findings[0].Severity) }))
	}
	defer func() {
		if close(closed); onPanic != nil {
			onPanic(recover())
		}
		time.Sleep(linger)
	}()
	defer diag.Mount(mux, options...).Close() // DIAG_BLACKBOX names the folder
	setCrashOutput(*after)
	for route, handler := range routes {
		mux.HandleFunc("GET "+route, handler)
	}
	for _, ways := range []map[string]func(){panics, exits} {
		for route, fn := range ways {
			mux.HandleFunc("GET "+route, onMain(fn))
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	go func() { log.Print(http.Serve(listener, withoutRecovery(diag.Middleware(mux)))) }()
	fmt.Println(listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		inMain <- func() {}
	}()
	(<-inMain)()
}

func setCrashOutput(path string) {
	if path == "" {
		return
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		err = debug.SetCrashOutput(f, debug.CrashOptions{})
	}
	if err != nil {
		log.Panic(err)
	}
}

// withoutRecovery serves /panic on a goroutine that recovers nothing, as gRPC's do. net/http's would.
func withoutRecovery(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/panic" {
			next.ServeHTTP(w, r)
			return
		}
		go next.ServeHTTP(w, r)
		select {}
	})
}
