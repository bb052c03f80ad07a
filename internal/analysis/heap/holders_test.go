package heap

import (
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

const mib = 1 << 20

// step makes a node from "FIELD TYPE". Types of package main are the user's.
func step(label string, objects, bytes int64, children ...*heapwalk.Node) *heapwalk.Node {
	field, name, _ := strings.Cut(label, " ")
	n := &heapwalk.Node{Field: field, Name: name, Children: children, Owner: heapwalk.Library,
		Collection: strings.HasPrefix(name, "map[") || strings.HasPrefix(name, "[]")}
	if strings.Contains(name, "main.") {
		n.Owner = heapwalk.User
	}
	n.Objects, n.Bytes, n.PreviousBytes = objects, bytes, bytes
	return n
}

func global(name string, children ...*heapwalk.Node) *heapwalk.Node {
	return &heapwalk.Node{Kind: heapwalk.Global, Name: name, Children: children}
}

func reportOn(seconds float64, roots ...*heapwalk.Node) *Report {
	r := newReport(MethodWalk)
	r.Seconds, r.roots = seconds, weigh(roots, seconds > 0)
	r.noteLimits(heapwalk.Totals{})
	r.finish(Options{})
	return r
}

func wantHolders(t *testing.T, r *Report, want ...string) {
	t.Helper()
	var got []string
	for _, h := range r.Holders {
		got = append(got, h.Summary)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestFieldsOfOneStructAreHoldersButNotThoseOfMany(t *testing.T) {
	wantHolders(t, reportOn(0, global("main.app", step(" *main.App", 1, 0,
		step(".log []string", 1, 10*mib),
		step(".users map[int]*main.User", 1, mib, step("[value] *main.User", 1000, mib,
			step(".photo []uint8", 1000, 30*mib), step(".name string", 1000, 20*mib))),
	))),
		"52.0MiB is kept by main.app -> *main.App -> .users map[int]*main.User -> .photo []byte (1,000 objects).",
		"10.0MiB is kept by main.app -> *main.App -> .log []string.")
}

func TestStepsThroughLibrariesAreFolded(t *testing.T) {
	n := step(" *main.API", 1, 0, step(".cache *lru.Cache[string,example.com/shop/v2.Item]", 1, 8*mib))
	for _, label := range []string{".c *lib.C", ".b *lib.B", ".a *lib.A", " *http.Server"} {
		n = step(label, 1, 0, n)
	}
	wantHolders(t, reportOn(0, global("example.com/shop/web.server", n)),
		"8.00MiB is kept by web.server -> *http.Server -> (3 steps) -> *main.API -> .cache *lru.Cache[string,shop.Item].")
}

func TestGrowthIsFoundInsideALargerHolder(t *testing.T) {
	growing := step(".log []string", 1, 3*mib)
	growing.PreviousBytes = mib
	app := global("main.app", step(" *main.App", 1, 0, step(".table []int", 1, 500*mib), growing))
	wantHolders(t, reportOn(2, app, global("main.steady", step(" []int", 1, 900*mib))),
		"3.00MiB is kept by main.app -> *main.App -> .log []string. It grew by 1.00MiB/s.")
}

func TestSteadyHeapSaysSo(t *testing.T) {
	r := reportOn(5, global("main.steady", step(" []int", 1, 900*mib)))
	if wantHolders(t, r); !strings.Contains(r.Summary, "Nothing grew in 5s.") {
		t.Error(r.Summary)
	}
}

func TestMemoryThatChangesHandsIsNoted(t *testing.T) {
	from, to := step(" []int", 0, 0), step(" []int", 1, 9*mib)
	from.PreviousBytes, to.PreviousBytes = 9*mib, 0
	if r := reportOn(1, global("main.a", from), global("main.b", to)); !strings.Contains(strings.Join(r.Notes, ""), "changed hands") {
		t.Error(r.Notes)
	}
}

func TestMemoryOutsideTheLiveHeapIsPointedOut(t *testing.T) {
	for want, m := range map[string]Memory{
		"C code":      {LiveBytes: 10 * mib, OtherBytes: 900 * mib},
		"/goroutines": {LiveBytes: 10 * mib, StackBytes: 900 * mib},
		"GOGC":        {LiveBytes: 10 * mib, GarbageBytes: 900 * mib},
		"":            {LiveBytes: 500 * mib, GarbageBytes: 490 * mib, OtherBytes: 30 * mib},
	} {
		if got := m.outsideLiveHeap(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%+v: %q", m, got)
		}
	}
}

func TestOurOwnMemoryIsMarkedAndComesLast(t *testing.T) {
	ours := func(n *heapwalk.Node) *heapwalk.Node {
		n.Owner, n.Package = heapwalk.System, "github.com/diagpipe/diagpipe/internal/provider/gosched"
		return n
	}
	wantHolders(t, reportOn(0,
		global("timers", ours(step(" *gosched.archive", 1, 0, step(".data []uint8", 1, 9*mib)))),
		global("main.server", ours(step(" *gohttp.middleware", 1, 0, step(".next *main.API", 1, 2*mib))))),
		"2.00MiB is kept by main.server -> *gohttp.middleware -> .next *main.API.",
		"9.00MiB is kept by timers (diagpipe's own) -> *gosched.archive -> .data []byte.")
}
