package planted_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// wantFinding returns the place in the report of a finding that has all the phrases.
func wantFinding(t *testing.T, r *render.Diagnosis, kind string, phrases ...string) int {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f *render.Finding) bool {
		return f.Kind == kind && f.Advice != "" && strings.HasPrefix(f.Command, "curl ") &&
			!slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(f.Summary, p) })
	})
	if i < 0 {
		t.Errorf("no finding of the kind %s says %q", kind, phrases)
	}
	return i
}

// wantSilence passes over what is true of a test machine that is short of CPUs.
func wantSilence(t *testing.T, r *render.Diagnosis) {
	t.Helper()
	for _, f := range r.Findings {
		starved := slices.Contains([]any{"runnable", "running", "syscall", "gc"}, f.Evidence["cause"]) || strings.Contains(f.Advice, "Other processes")
		if !starved && f.Kind != "throttling" && (f.Kind != "hot-code" || f.Severity != "note") {
			t.Errorf("a false alarm of the kind %s: %s", f.Kind, f.Summary)
		}
	}
}

func TestFaultsPlantedTogetherAreAllFound(t *testing.T) {
	t.Parallel()
	want := map[string][]string{
		"goroutine-growth": {"notifyNobody (host_test.go:", "send on a channel", "startNotifier", "/notify"},
		"deadlock":         {"transfer (host_test.go:", "refund (host_test.go:"},
		"stuck":            {"awaitReply (host_test.go:"},
		"slow-requests":    {"renderReport (host_test.go:", "/report"},
		"pool":             {"listOrders (pool_test.go:"},
		"errors":           {"/pay", "status 502", "the card was refused"},
	}
	if rt.Fast { // elsewhere an allocation shows only two collections later
		want["heap-growth"] = []string{"rememberSession (host_test.go:"}
	}
	if runtime.GOOS == "linux" {
		want["descriptors"], want["threads"] = []string{"grew by"}, []string{"threads for"}
	}
	var kinds []string
	for kind := range want {
		kinds = append(kinds, kind)
	}
	r := startHost(t, nil, kinds...).diagnose("/diagnose?seconds=4&format=json")
	for kind, phrases := range want {
		if kind == "deadlock" && !rt.Fast { // stacks alone do not show who holds what
			kind = "stuck"
		}
		wantFinding(t, r, kind, phrases...)
	}
}

var twins = []string{"a cache that warms up", "garbage", "workers", "long polls", "a burst", "a busy mutex", "a roomy pool", "not found"}

func TestHealthyTwinsStaySilent(t *testing.T) {
	t.Parallel()
	r := startHost(t, nil, twins...).diagnose("/diagnose?seconds=4&format=json")
	wantSilence(t, r)
	for _, kind := range []string{"deadlock", "goroutine-growth", "slow-requests", "pool", "errors", "gc"} {
		if !slices.Contains(r.Checked, kind) {
			t.Errorf("%s was not checked", kind)
		}
	}
}

// With too little room for its garbage it may, which internal/memory tests.
func TestADiagnosisWithRoomStartsNoCollection(t *testing.T) {
	t.Parallel()
	h := startHost(t, []string{"GOMEMLIMIT=64MiB", "DIAG_MEMORY_LIMIT=64MiB"}, "heap statistics")
	h.diagnose("/diagnose?seconds=1&format=json")
	if forced := (host{t, strings.TrimSuffix(h.url, "/debug/diag")}).call("GET", "/forced"); forced != "0" {
		t.Errorf("%s collections were forced", forced)
	}
}

func TestFullHeapComesBeforeWhatItCauses(t *testing.T) {
	r := startHost(t, []string{"GOMEMLIMIT=32MiB", "GOMAXPROCS=2"}, "thrash", "slow-requests").diagnose("/diagnose?seconds=2&format=json")
	if i := wantFinding(t, r, "memory-limit", "GOMEMLIMIT is 32.0MiB", "fillCache"); i > 0 {
		t.Errorf("it is finding %d", i)
	}
}

func TestTooMuchWorkAndJustEnough(t *testing.T) {
	t.Run("too much", func(t *testing.T) {
		wantFinding(t, startHost(t, []string{"GOMAXPROCS=1"}, "cpu").diagnose("/diagnose?seconds=2&format=json"), "cpu", "spin (host_test.go:")
	})
	t.Run("just enough", func(t *testing.T) {
		wantSilence(t, startHost(t, []string{"GOMAXPROCS=1"}, "a busy CPU").diagnose("/diagnose?seconds=2&format=json"))
	})
}

func TestGoroutinesFromEachKindOfEvidence(t *testing.T) {
	t.Parallel()
	h := startHost(t, nil, "deadlock", "goroutine-growth", "workers", "long polls")
	paths := map[string]string{"both": "/goroutines?seconds=4&format=json"}
	for name, providers := range map[string]string{"counts": "go.goroutines:::interval=200ms", "trace": "go.sched"} {
		var session struct{ ID string }
		h.decode("POST", "/sessions?providers="+providers, &session)
		paths[name] = "/sessions/" + session.ID + "/goroutines?format=json"
	}
	for _, name := range []string{"both", "counts", "trace"} {
		var r render.GoroutineReport
		h.decode("GET", paths[name], &r)
		// Stacks alone do not show who holds what, and so no cycle.
		if read := name == "both" && rt.Fast; (r.Deadlock != nil) != read || read && (len(r.Deadlock.Locks) != 2 || r.Deadlock.Guess) {
			t.Errorf("%s: the deadlock is %+v", name, r.Deadlock)
		}
		suspects := slices.DeleteFunc(slices.Clone(r.Groups), func(g *render.GoroutineGroup) bool { return !g.Growing && !g.Stuck })
		if len(suspects) != 3 || !slices.Equal(suspects, r.Groups[:3]) {
			t.Fatalf("%s: %d suspects: %s", name, len(suspects), r.Summary)
		}
		leak := suspects[2]
		if !leak.Growing || !strings.HasSuffix(leak.At.Func, "notifyNobody") || leak.State != "chan send" {
			t.Errorf("%s: %s", name, leak.Summary)
		}
		if name != "counts" && (leak.StartedBy == nil || !strings.HasSuffix(leak.StartedBy.Func, "startNotifier") || leak.AtLeast < time.Second) {
			t.Errorf("%s: started by %v, for at least %v", name, leak.StartedBy, leak.AtLeast)
		}
		if name != "trace" && (len(leak.Routes) != 1 || !strings.Contains(leak.Routes[0].Route, "/notify")) {
			t.Errorf("%s: the routes are %v", name, leak.Routes)
		}
		if !slices.ContainsFunc(r.Groups, func(g *render.GoroutineGroup) bool { return g.Count >= 190 && g.Count <= 200 && g.Idle }) {
			t.Errorf("%s: the workers are not one idle group", name)
		}
	}
	text := h.call("GET", paths["counts"][:strings.Index(paths["counts"], "?")])
	if t.Log(text); !strings.HasPrefix(text, "2 goroutines are waiting for a mutex") {
		t.Errorf("the text does not begin with the answer")
	}
}
