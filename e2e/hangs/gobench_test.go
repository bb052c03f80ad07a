//go:build linux

// Package hangs scores diagpipe on GoBench's kernels: hangs from Kubernetes, etcd, gRPC and others,
// cut down to a page each. Go keeps them as test data of its runtime, and they are read from there.
package hangs

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	// The host is built from this. Without it, "go test" would keep its result when that changes.
	_ "github.com/diagpipe/diagpipe/diag"
)

type place struct {
	Func string
	Line int
}

// run is what the host reports of one kernel.
type run struct {
	Hung   bool
	Leaked int // by the runtime's goroutineleak profile
	// Holders has the calls that took each lock which is waited for, innermost first.
	Holders [][]place
	// Dump has all goroutines, as debug=2 gives them.
	Dump     string
	Findings []struct {
		Kind, Summary string
		Culprits      []struct {
			place
			Guess bool
		}
	}
}

// holds reports whether a line took such a lock, or called what did.
func (r *run) holds(line place) bool {
	return slices.ContainsFunc(r.Holders, func(stack []place) bool { return slices.Contains(stack, line) })
}

// runKernel tries a few times, since most kernels hang only in some schedules.
func runKernel(t *testing.T, host, name string) (r run) {
	for try := 0; try < 3 && !r.Hung; try++ {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, host, name)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		cancel()
		if err == nil {
			err = json.Unmarshal(out, &r)
		} else if !strings.HasPrefix(stderr.String(), "hung\n") {
			t.Logf("%s ended by itself, before diagpipe started: %v", name, err)
			continue
		}
		if err != nil {
			t.Errorf("%s: %v\n%.5000s", name, err, &stderr)
		}
	}
	return r
}

func TestGoBench(t *testing.T) {
	host := buildHost(t)
	list, err := exec.Command(host).Output()
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Sorted(strings.FieldsSeq(string(list)))
	runs, turns := make([]run, len(names)), make(chan struct{}, 3*runtime.NumCPU())
	var running sync.WaitGroup
	for i, name := range names {
		turns <- struct{}{}
		running.Go(func() {
			runs[i] = runKernel(t, host, name)
			<-turns
		})
	}
	running.Wait()

	scoreDumps(t, names, runs)
	var hung, found, leaked, onLock, named, proven int
	count := func(n *int, yes bool) {
		if yes {
			*n++
		}
	}
	for i, r := range runs {
		var isFound, isNamed, isProven bool
		for _, f := range r.Findings {
			isFound = isFound || f.Kind == "deadlock" || f.Kind == "stuck" || f.Kind == "goroutine-leak"
			isNamed = isNamed || len(f.Culprits) > 0 && r.holds(f.Culprits[0].place)
			for _, c := range f.Culprits {
				if isProven = isProven || !c.Guess; !c.Guess && !r.holds(c.place) {
					t.Errorf("%s: %v is given as a fact, and the holders are %v", names[i], c.place, r.Holders)
				}
			}
		}
		count(&hung, r.Hung)
		count(&found, isFound)
		count(&leaked, r.Leaked > 0)
		count(&onLock, len(r.Holders) > 0)
		count(&named, isNamed)
		count(&proven, isProven)
		if r.Hung && (!isFound || len(r.Holders) > 0 && !isNamed) {
			t.Logf("MISSED %s: %+v, held by %v", names[i], r.Findings, r.Holders)
		} else if r.Hung {
			t.Logf("%s: %v", names[i], r.Findings)
		}
	}
	t.Logf("%d of %d kernels hung. Diagpipe found %d, and the runtime's goroutineleak profile %d.", hung, len(names), found, leaked)
	t.Logf("%d hung on a lock. The first culprit was a true holder in %d, and one was a fact in %d.", onLock, named, proven)
	if hung < len(names)*2/3 || onLock < hung/3 {
		t.Error("too few hung to judge by")
	}
	if found*100 < hung*95 || named*100 < onLock*90 {
		t.Error("want 95% found, and a true holder in 90% of those on a lock")
	}
}
