// Package leaktest fails a test that leaves a goroutine, a descriptor or a thread
// behind.
//
//	func TestClose(t *testing.T) {
//		leaktest.Check(t)
//		…
//	}
//
// It compares the whole process before and after, so it does not suit a test that
// runs in parallel with others. Descriptors and threads are seen only on Linux.
package leaktest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience is longer than the sampling thread lingers, even on a loaded machine.
const patience = 15 * time.Second

// threadPrefix begins the name of every thread that diagpipe names.
const threadPrefix = "diag"

// ourCode marks a goroutine as ours, in its stack or as its creator: this module,
// and the parts of the runtime that start goroutines on our behalf.
var ourCode = []string{"github.com/diagpipe/diagpipe/", "runtime/pprof.", "runtime/trace."}

// Check fails t if it ends with goroutines of ours, threads of ours or any
// descriptors that the process does not have now. Call it first, so that its
// cleanup runs last. What is still on its way out is given time to go.
func Check(t testing.TB) {
	t.Helper()
	before := Take()
	t.Cleanup(func() {
		if left := before.Wait(patience); len(left) > 0 {
			t.Errorf("the test left behind:\n\n%s", strings.Join(left, "\n\n"))
		}
	})
}

// Census is what the process held at one moment: descriptions, by identity.
type Census map[string]string

// Take counts what the process holds now.
func Take() Census {
	// The netpoller opens its descriptors on first use, and keeps them for good.
	if r, w, err := os.Pipe(); err == nil {
		_, _ = r.Close(), w.Close()
	}
	c := Census{}
	c.addGoroutines()
	c.addDescriptors()
	c.addThreads()
	return c
}

// Wait returns what the process holds beyond c, once that is nothing or the limit
// has passed.
func (c Census) Wait(limit time.Duration) []string {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		var left []string
		for id, description := range Take() {
			if _, known := c[id]; !known {
				left = append(left, description)
			}
		}
		if len(left) == 0 || !time.Now().Before(deadline) {
			slices.Sort(left)
			return left
		}
		time.Sleep(pause)
	}
}

func (c Census) addGoroutines() {
	buf := make([]byte, 64<<10)
	n := runtime.Stack(buf, true)
	for ; n == len(buf); n = runtime.Stack(buf, true) {
		buf = make([]byte, 4*n)
	}
	// The first is the caller's own.
	for _, stack := range strings.Split(string(buf[:n]), "\n\n")[1:] {
		if slices.ContainsFunc(ourCode, func(name string) bool { return strings.Contains(stack, name) }) {
			id, _, _ := strings.Cut(stack, " [")
			c[id] = stack
		}
	}
}

func (c Census) addDescriptors() {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		// The descriptor that listed the folder is closed by now, and fails here.
		if target, err := os.Readlink(path); err == nil {
			id := "descriptor " + filepath.Base(path) + ": " + target
			c[id] = id
		}
	}
}

func (c Census) addThreads() {
	paths, _ := filepath.Glob("/proc/self/task/*/comm")
	for _, path := range paths {
		tid := filepath.Base(filepath.Dir(path))
		name, err := os.ReadFile(path)
		// A thread has the program's name until it takes another, and the test
		// binary of package diag has our prefix.
		if err == nil && strings.HasPrefix(string(name), threadPrefix) && !isProgramName(string(name)) {
			id := "thread " + tid + ": " + strings.TrimSpace(string(name))
			c[id] = id
		}
	}
}

// isProgramName allows for the kernel's cutting names short.
func isProgramName(name string) bool {
	return strings.HasPrefix(filepath.Base(os.Args[0]), strings.TrimSpace(name))
}
