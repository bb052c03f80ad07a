//go:build linux && cgo

package main

import (
	"io"
	"log"
	"log/slog"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/diagpipe/diagpipe/contrib/diagzap"
)

// exits run on main's goroutine, and end the process or its program with no crash text.
var exits = map[string]func(){
	"/log-fatal": func() { log.Fatal("cannot reach ", dsn) },
	"/log-fatal-slog": func() {
		slog.SetDefault(logger)
		slog.Error("the licence has expired")
		log.Fatalf("giving up after %d tries", 3)
	},
	"/error-exit": func() {
		logger.Error("cannot start", "err", io.ErrUnexpectedEOF)
		os.Exit(1)
	},
	"/stock-slog": func() {
		slog.Error("cannot sign in", "user", struct {
			Pin string `diag:"-"`
		}{"hunter2"})
		os.Exit(1)
	},
	"/flood-exit": func() {
		for i := range 20_000 {
			logger.Error("the cache is down", "try", i)
		}
		logger.Error("out of patience")
		os.Exit(1)
	},
	"/later-output": func() {
		for log.SetOutput(os.Stderr); log.Writer() == io.Writer(os.Stderr); { // until the black box has seen it
			time.Sleep(time.Millisecond)
		}
		log.Fatal("no such tenant")
	},
	"/recover-fatal": func() {
		onPanic = func(v any) { log.Fatal("recovered: ", v) }
		explode()
	},
	"/recover-exit": func() {
		onPanic = func(v any) { logger.Error("recovered", "value", v); os.Exit(2) }
		explode()
	},
	"/print-exit": func() {
		log.Println("done with", dsn)
		os.Exit(0)
	},
	"/print-error": func() {
		log.Println("cannot open the ledger")
		os.Exit(1)
	},
	"/print-slog": func() {
		slog.SetDefault(logger)
		log.Println("failed to migrate")
		os.Exit(1)
	},
	"/info-exit": func() {
		logger.Info("the work is done")
		os.Exit(0)
	},
	"/zap-fatal": func() { zap.NewExample(zap.WrapCore(diagzap.Core)).Fatal("no settings", zap.Int("code", 7)) },
	"/exec":      func() { log.Panic(syscall.Exec(os.Args[0], os.Args, os.Environ())) },
}

func logErrorsOften() {
	for range time.Tick(20 * time.Millisecond) {
		logger.Error("the cache is down")
	}
}
