//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"runtime/trace"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var _ = register("files/trace", benchTraceFile)

// benchTraceFile has the built command diagnose execution traces of 10 MB and 100 MB, and refuse one past its limit.
func benchTraceFile() error {
	dir, err := os.MkdirTemp("", "diagpipe-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	command, file := filepath.Join(dir, "diagpipe"), filepath.Join(dir, "busy.trace")
	if err := goBuild("-o", command, "github.com/diagpipe/diagpipe/cmd/diagpipe"); err != nil {
		return err
	}
	for _, wanted := range []float64{10e6, 100e6} {
		size, err := writeBusyTrace(file, int64(wanted**scaleFlag))
		if err != nil {
			return err
		}
		// A child's peak memory starts at its parent's, so ours is brought down first.
		debug.FreeOSMemory()
		if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
			return err
		}
		for _, question := range []string{"diagnose", "explain"} {
			cmd, start := exec.Command(command, question, file), time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", question, err, out)
			}
			what := fmt.Sprintf("%s %d MB: ", question, size/1e6)
			report(what+"time", exactly(time.Since(start).Seconds()), "s", noTarget)
			if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
				report(what+"peak memory", exactly(float64(usage.Maxrss)*1024/1e6), "MB", atMost(300))
			}
		}
	}
	if err := os.Truncate(file, 2<<30); err != nil {
		return err
	}
	start := time.Now()
	if exec.Command(command, "diagnose", file).Run() == nil {
		return fmt.Errorf("a trace of 2 GiB was not refused")
	}
	report("2 GiB: refused in", exactly(time.Since(start).Seconds()), "s", atMost(0.5))
	return nil
}

// writeBusyTrace traces clients and workers that do little but switch, which fills a trace fastest.
func writeBusyTrace(name string, size int64) (written int64, err error) {
	file, err := os.Create(name)
	if err != nil {
		return 0, err
	}
	counted := &countedWriter{Writer: file}
	if err := trace.Start(counted); err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(context.Background())
	jobs := make(chan chan []byte)
	var clients, workers sync.WaitGroup
	var mu sync.Mutex
	for range 16 {
		workers.Go(func() {
			for reply := range jobs {
				mu.Lock()
				answer := make([]byte, 256)
				mu.Unlock()
				go func() { reply <- answer }()
			}
		})
	}
	for range 200 {
		clients.Go(func() {
			for reply := make(chan []byte); ctx.Err() == nil; <-reply {
				jobs <- reply
			}
		})
	}
	for counted.bytes.Load() < size {
		time.Sleep(time.Millisecond)
	}
	stop()
	clients.Wait()
	close(jobs)
	workers.Wait()
	trace.Stop()
	return counted.bytes.Load(), file.Close()
}

type countedWriter struct {
	io.Writer
	bytes atomic.Int64
}

func (c *countedWriter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Writer.Write(p)
}
