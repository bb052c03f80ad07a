package heap_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/heap"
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

func reportOn(seconds float64, roots ...*heapwalk.Node) *render.HeapReport {
	return render.NewHeapReport(heap.Completed(heap.Report{Seconds: seconds}, roots...))
}

func wantHolders(t *testing.T, r *render.HeapReport, want ...string) {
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
	for want, m := range map[string]heap.Memory{
		"C code":      {LiveBytes: 10 * mib, OtherBytes: 900 * mib},
		"/goroutines": {LiveBytes: 10 * mib, StackBytes: 900 * mib},
		"GOGC":        {LiveBytes: 10 * mib, GarbageBytes: 900 * mib},
		"":            {LiveBytes: 500 * mib, GarbageBytes: 490 * mib, OtherBytes: 30 * mib},
	} {
		if got := render.NewHeapReport(&heap.Report{Memory: m}).Summary; !strings.Contains(got, want) || want == "" && strings.Contains(got, "Most of it") {
			t.Errorf("%+v: %q", m, got)
		}
	}
}

func ours(n *heapwalk.Node) *heapwalk.Node {
	n.Owner, n.Package = heapwalk.Ours, "github.com/diagpipe/diagpipe/internal/provider/gosched"
	return n
}

func TestOurOwnMemoryIsMarkedAndComesLast(t *testing.T) {
	wrapped := step(".next *bytes.Buffer", 1, mib)
	wrapped.Abstract = true
	r := reportOn(0,
		global("timers", ours(step(" *gosched.archive", 1, 0, step(".data []uint8", 1, 9*mib)))),
		global("main.server", ours(step(" *gohttp.middleware", 1, 0, step(".next *main.API", 1, 2*mib)))),
		global("main.log", ours(step(" *golog.handler", 1, 0, wrapped))),
		global("main.open", step(" []any", 1, 0, ours(step(" *diagsql.rows", 5000, 3*mib)))))
	wantHolders(t, r,
		"3.00MiB is kept by main.open -> []any -> *diagsql.rows (5,000 objects).",
		"2.00MiB is kept by main.server -> *gohttp.middleware -> .next *main.API.",
		"1.00MiB is kept by main.log -> *golog.handler -> .next *bytes.Buffer.",
		"9.00MiB is kept by timers (diagpipe's own) -> *gosched.archive -> .data []byte.")
	if len(r.Tree) != 4 || r.Tree[0].Name != "main.open" || !r.Tree[3].Diagpipe || r.Tree[3].Name != r.Holders[3].Root {
		t.Errorf("%+v", r.Tree)
	}
}

func TestTablesOfTheWalkAreNeverTheHosts(t *testing.T) {
	tables := ours(step(" *heapwalk.slot", 9000, 2*mib))
	tables.Package = "github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	r := reportOn(0, global("http.headerSorterPool", tables), global("main.log", step(" []string", 1, mib)))
	if len(r.Holders) != 2 || r.Holders[0].Root != "main.log" || !r.Holders[1].Diagpipe {
		t.Errorf("%+v", r.Holders)
	}
}

func TestOurOwnGrowthIsOnlyNoted(t *testing.T) {
	buffer := step(".data []uint8", 1, 9*mib)
	buffer.PreviousBytes = mib
	r := reportOn(2, global("timers", ours(step(" *gosched.archive", 1, 0, buffer))))
	if wantHolders(t, r); len(r.Tree) != 0 || !strings.Contains(r.Summary, "Nothing grew") || !strings.Contains(r.Notes[0], "grew by 8.00MiB") {
		t.Errorf("%+v", r)
	}
}

func TestGuessStaysMarkedWhenStepsAreFoldedOrRenamed(t *testing.T) {
	guess := func(n *heapwalk.Node, pkg string) *heapwalk.Node {
		n.Guessed, n.Package = true, pkg
		return n
	}
	end := func() *heapwalk.Node { return step(".c *lib.C", 1, 0, step(".d *lib.D", 1, mib)) }
	for want, n := range map[string]*heapwalk.Node{
		"~(2 steps)":       step(" *lib.Z", 1, 0, guess(step(".a *lib.A", 1, 0, step(".b *lib.B", 1, 0, end())), "lib")),
		"~sync.Map":        guess(step(" *sync.indirect[any,any]", 1, 0, end()), "internal/sync"),
		"~sync.Pool":       guess(step(" *sync.poolChainElt", 1, 0, end()), "sync"),
		"~*main.Something": step(" []*main.Something", 1, 0, guess(step(" *main.Something", 1, 0, end()), "main")),
	} {
		if h := reportOn(0, global("main.x", n)).Holders[0]; !h.Guessed || !slices.Contains(h.Path, want) {
			t.Errorf("want %s: %+v", want, h)
		}
	}
}

func TestWhatWasNotFoundIsNotSaidToHaveDied(t *testing.T) {
	r := render.NewHeapReport(heap.Completed(heap.Report{Memory: heap.Memory{LiveBytes: 100 * mib}, FoundBytes: mib}))
	if !strings.Contains(r.Summary, "no holder for 99.0MiB") || !strings.Contains(r.Notes[0], "cannot say what holds 99.0MiB") {
		t.Error(r.Summary, r.Notes)
	}
}
