//go:build linux

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var _ = register("unused", mountedAndUnused)

func mountedAndUnused() error {
	goroutines := runtime.NumGoroutine()
	d := diag.Mount(http.NewServeMux())
	defer d.Close()
	time.Sleep(scaled(time.Second))
	report("goroutines added by Mount", exactly(float64(runtime.NumGoroutine()-goroutines)), "", atMost(0))

	dir, err := os.MkdirTemp("", "diagpipe-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := goBuild("-ldflags=-s -w", "-o", dir, "./hosts/bare", "./hosts/mounted"); err != nil {
		return err
	}
	bare, err := os.Stat(filepath.Join(dir, "bare"))
	if err != nil {
		return err
	}
	with, err := os.Stat(filepath.Join(dir, "mounted"))
	if err != nil {
		return err
	}
	report("a stripped net/http server", exactly(float64(bare.Size())/1e6), "MB", noTarget)
	report("  added by Mount", exactly(float64(with.Size()-bare.Size())/1e6), "MB", noTarget)
	return nil
}
