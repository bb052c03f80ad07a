//go:build linux && cgo

package deaths

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

func asks(paths ...string) func(*process) { return func(p *process) { p.send(paths...) } }

func signals(s syscall.Signal) func(*process) { return func(p *process) { _ = p.Process.Signal(s) } }

// killedAfter kills the process once its ring shows that so many bytes were allocated in a function.
func killedAfter(path, function string, bytes int64) func(*process) {
	return func(p *process) {
		p.send(path)
		p.awaitOnDisk(bytes, func(r *event.Record) int64 {
			if r.Schema.Measure == event.MeasureAlloc && r.Stack != nil && r.Stack.Frames[0].Func == function {
				return r.Weight()
			}
			return 0
		})
		_ = p.Process.Kill()
	}
}

func TestWaysToDie(t *testing.T) {
	for _, c := range []struct {
		name        string
		die         func(*process)
		kind        death.Kind
		fact, guess string // the request that is blamed
		says        []string
	}{
		{"panic in a handler", asks("/panic"), "panic", "GET /panic", "", []string{"main.explode (ways.go:", "panic: the cart is nil"}},
		{"panic in its goroutine", asks("/goroutine"), "panic", "", "GET /goroutine", []string{"main.explode"}},
		{"panic after the response", asks("/late", "/innocent"), "panic", "", "", []string{"cannot tell which", "GET /late"}},
		{"panic in a job", asks("/job"), "panic", "", "Reindex", nil},
		{"panic past a deferred Close", asks("/main"), "panic", "", "", []string{"main.explode"}},
		{"concurrent map writes", func(p *process) { p.send("/ok", "/map"); p.send("/map") }, "fatal", "GET /map", "", []string{"main.writeMap", "use of a map"}},
		{"stack overflow", asks("/ok", "/overflow"), "stack-overflow", "GET /overflow", "", []string{"main.recurse"}},
		{"out of memory", asks("/oom"), "out-of-memory", "", "", []string{"main.leak"}},
		{"out of memory at once", asks("/oom-once"), "out-of-memory", "GET /oom-once", "", []string{"main.allocateOnce", "8GiB at once"}},
		{"fault in C", asks("/c"), "fault", "GET /c", "", []string{"SIGSEGV", "in C code", "(ways.go:"}},
		{"fault on a thread of C's", asks("/c-thread"), "unknown", "", "", []string{"GET /c-thread"}},
		{"killed in a slow leak", killedAfter("/slow-leak", "main.leak", 20<<20), "unknown", "", "", []string{"Memory allocated in main.leak"}},
		{"killed in a fast leak", killedAfter("/fast-leak", "main.leak", 100<<20), "unknown", "", "", []string{"Memory allocated in main.leak", "probably grew"}},
		{"killed in one allocation", killedAfter("/huge", "main.allocateOnce", 1<<29), "unknown", "", "", []string{"Memory allocated in main.allocateOnce", "1.00GiB"}},
		{"os.Exit", asks("/exit"), "unknown", "", "", []string{"GET /exit"}},
		{"SIGQUIT", signals(syscall.SIGQUIT), "signal", "", "", []string{"SIGQUIT"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			p := start(t, folder)
			p.holdRequest()
			c.die(p)
			_ = p.Wait()

			files := listFiles(t, folder)
			runs := must(blackbox.Runs(folder, nil))
			if len(runs) != 1 || runs[0].Death == nil {
				t.Fatalf("the folder has %+v", runs)
			}
			defer runs[0].Close()
			d, report := runs[0].Death, diagnosis(t, runs[0])
			t.Log(d.Summary)
			if !slices.Equal(files, listFiles(t, folder)) {
				t.Error("reading changed the folder")
			}
			blamed := map[bool]string{}
			if d.Request != nil {
				blamed[d.RequestProbable] = d.Request.Name
			}
			if d.Kind != c.kind || blamed[false] != c.fact || blamed[true] != c.guess || c.fact != "" && d.Request.TraceID != traceID {
				t.Errorf("got %s, blamed on %+v:\n%s", d.Kind, d.Request, report)
			}
			if c.kind != death.Unknown {
				wantText(t, report, "[critical] death: ")
			} else if strings.HasPrefix(c.name, "killed") && strings.Contains(report, "[note] death") {
				t.Errorf("a kill in a leak is only a note:\n%s", report)
			}
			wantText(t, report, append(c.says, "] death: "+d.Summary, "GET /wait (request 1), for", `waiting for stock {"item":7}`)...)

			next := start(t, folder)
			listed := next.captures()
			if len(listed) != 1 || listed[0].Death == nil || listed[0].Death.Summary != d.Summary {
				t.Fatalf("the next start lists %+v", listed)
			}
			download := must(file.Load("download", bytes.NewReader(next.get("/captures/"+listed[0].ID+"/trace"))))
			if told := diagnosis(t, download); told != report {
				t.Errorf("the download tells\n%s\nand the folder\n%s", told, report)
			}
			if logged := next.close(); strings.Count(logged, "\n") != 1 || !strings.Contains(logged, listed[0].ID) {
				t.Errorf("the next start logged %q", logged)
			}
		})
	}
}

// listFiles also checks that all is private.
func listFiles(t *testing.T, folder string) (files []string) {
	_ = filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path != folder && info.Mode().Perm()&0o077 != 0 {
			t.Fatalf("%s: %v, %v", path, info, err)
		}
		files = append(files, path+info.ModTime().String())
		return nil
	})
	return files
}

func TestEveryRouteReadsADeath(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	p := start(t, folder)
	p.holdRequest()
	p.send("/ok", "/overflow")
	_ = p.Wait()

	next := start(t, folder)
	at := "/captures/" + next.captures()[0].ID
	for path, want := range map[string]string{
		at: `"death"`, at + "/info": "go.heap", at + "/events": "go.blackbox", at + "/events?last=1m": "waiting for stock",
		at + "/requests": "GET /wait", at + "/requests/1": "GET /wait", at + "/explain": "GET /wait", at + "/goroutines": "",
		at + "/diagnose": "Crash text:", at + "/diagnose?format=json": `"logs"`, at + "/trace?format=chrome": "waiting for stock",
		"/diagnose?seconds=1": "[note] death: An earlier process died",
	} {
		wantText(t, string(next.get(path)), want)
	}
	next.close()
	if logged := start(t, folder).close(); logged != "" {
		t.Errorf("the start after that logged %q", logged)
	}
}

func TestHostKeepsItsCrashOutput(t *testing.T) {
	for _, when := range []string{"-before", "-after"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			folder, own := t.TempDir(), filepath.Join(t.TempDir(), "crash.log")
			if err := os.WriteFile(own, []byte("panic: an older one\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			p := start(t, folder, when, own)
			p.holdRequest()
			p.send("/panic")
			_ = p.Wait()
			wantText(t, string(must(os.ReadFile(own))), "panic: the cart is nil", "main.explode")
			next := start(t, folder)
			wantText(t, next.captures()[0].Death.Summary, "the cart is nil", "It was serving GET /panic")
			next.close()
		})
	}
}

func TestProcessesShareAFolder(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	survivor, victim, leaver := start(t, folder), start(t, folder), start(t, folder)
	leaver.close()
	if listed := survivor.captures(); len(listed) != 0 {
		t.Fatalf("the living and the closed are listed as %+v", listed)
	}
	_ = victim.Process.Kill()
	_ = victim.Wait()
	if listed := survivor.captures(); len(listed) != 1 || listed[0].Process.PID != victim.Process.Pid {
		t.Errorf("got %+v", listed)
	}
	survivor.close()
	start(t, folder).close() // which takes the victim's table out of shared memory
	if left := must(os.ReadDir(folder)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestCrashLoopKeepsTheFirstCrash(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var pids []int
	for _, path := range append([]string{"/overflow"}, slices.Repeat([]string{"/panic"}, 8)...) {
		p := start(t, folder)
		p.send(path)
		_ = p.Wait()
		pids = append(pids, p.Process.Pid)
	}
	next := start(t, folder)
	defer next.close()
	var kept []int
	for _, c := range slices.Backward(next.captures()) {
		kept = append(kept, c.Process.PID)
	}
	if want := slices.Concat(pids[:2], pids[5:]); !slices.Equal(kept, want) {
		t.Errorf("kept %v, want %v", kept, want)
	}
}
