package diaghttp

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

type receipt struct{ scan []byte }

var receipts map[string]*receipt

const receiptBytes = 96 << 20

//go:noinline
func keepReceipts(t *testing.T) {
	receipts = map[string]*receipt{}
	for i := range 96 {
		receipts["private-"+string(rune('a'+i))] = &receipt{make([]byte, 1<<20)}
	}
	t.Cleanup(func() { receipts = nil })
}

func TestHeapInEveryFormat(t *testing.T) {
	keepReceipts(t)
	h := newHarness(t)
	method, named := heap.MethodWalk, "map[string]*diaghttp.receipt"
	if !rt.Fast {
		method, named = heap.MethodProfile, "keepReceipts"
	}
	var r render.HeapReport
	h.get("/heap?format=json&limit=1").want(http.StatusOK).json(&r)
	if r.Method != method || len(r.Holders) != 1 || !strings.Contains(r.Holders[0].Summary, named) || r.Tree[0].Bytes < receiptBytes*3/4 {
		t.Fatalf("%+v", r)
	}
	for _, format := range []string{"", "folded", "top", "html"} {
		if body := h.get("/heap?format="+format).want(http.StatusOK, named).body; strings.Contains(body, "private-") {
			t.Errorf("format %q gives a key away", format)
		}
	}
	p, err := profile.ParseData([]byte(h.get("/heap?format=pprof").want(http.StatusOK).body))
	if err != nil {
		t.Fatal(err)
	}
	var total int64
	last := len(p.SampleType) - 1
	for _, s := range p.Sample {
		total += s.Value[last]
	}
	if p.SampleType[last].Unit != "bytes" || total < receiptBytes*3/4 {
		t.Errorf("the profile has %d of %v", total, p.SampleType)
	}
	h.eventually("the walk's memory is given back", func() bool { return h.server.store.Limit().Usage().Reading == 0 })
}

func TestHeapNeverLeadsWithOurTrace(t *testing.T) {
	h := newHarness(t)
	h.post("/sessions", `{"providers":"go.sched"}`).want(http.StatusCreated)
	isTrace := func(text string) bool { return strings.Contains(text, "trace.") || strings.Contains(text, "profBuf") }
	var r render.HeapReport
	h.eventually("the trace's buffers are listed", func() bool {
		r = render.HeapReport{}
		h.get("/heap?format=json&limit=1000").want(http.StatusOK).json(&r)
		// Which root reaches them first varies, and with it the steps that a path shows before their field.
		return !rt.Fast || slices.ContainsFunc(r.Holders, func(h render.HeapHolder) bool { return strings.Contains(h.Summary, ".batches [][]byte") })
	})
	for i, holder := range r.Holders {
		if isTrace(holder.Summary) && holder.Bytes > 64<<10 && !holder.Diagpipe {
			t.Errorf("not marked: %s", holder.Summary)
		}
		if i > 0 && r.Holders[i-1].Diagpipe && !holder.Diagpipe {
			t.Errorf("listed after ours: %s", holder.Summary)
		}
	}
	// A portable build has only the runtime's samples, of which none may be the host's.
	hostHasSome := rt.Fast || slices.ContainsFunc(r.Holders, func(h render.HeapHolder) bool { return !h.Diagpipe })
	if hostHasSome && (r.Holders[0].Diagpipe || r.Tree[0].Diagpipe) {
		t.Errorf("it leads with %+v and %s", r.Holders[0], r.Tree[0].Name)
	}
	if body := h.get("/heap?format=folded&seconds=100ms").want(http.StatusOK).body; strings.Contains(body, ".batches") {
		t.Errorf("our trace is said to grow:\n%s", body)
	}
}

func TestWithoutHeapWalkLeavesOnlyTheTotals(t *testing.T) {
	h := newHarness(t, func(cfg *config.Server) { cfg.NoHeapWalk = true })
	h.get("/heap").want(http.StatusForbidden, "WithoutHeapWalk")
	var r render.HeapReport
	h.get("/heap?walk=false&format=json").want(http.StatusOK, `"holders":[]`).json(&r)
	if r.Method != heap.MethodNone || r.Memory.LiveBytes == 0 || r.Memory.StackBytes == 0 || runtime.GOOS == "linux" && r.Memory.ResidentBytes == 0 {
		t.Errorf("%+v", r)
	}
}

func TestHeapRefusesBadInput(t *testing.T) {
	h := newHarness(t)
	for query, phrase := range map[string]string{
		"format=nettrace": "format", "seconds=-1": "seconds", "seconds=1h": "at most", "timeout=0": "more than 0",
		"limit=0": "limit", "walk=false&seconds=1": "walk=false", "walk=false&format=top": "walk=false",
	} {
		h.get("/heap?"+query).want(http.StatusBadRequest, phrase)
	}
}

func TestHeapWalksOneAtATimeAndEndsWithItsClient(t *testing.T) {
	h := newHarness(t)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	go func() {
		if response, err := h.host.Client().Do(h.request(ctx, http.MethodGet, "/heap?seconds=9m", "")); err == nil {
			response.Body.Close()
		}
	}()
	h.eventually("the first walk has begun", func() bool { return h.server.store.Limit().Usage().Reading > streamBytes })
	h.get("/heap").want(http.StatusTooManyRequests, "only one")
	h.get("/heap?walk=false").want(http.StatusOK, "live heap")
	leave()
	h.wantStreams(0)
	h.get("/heap?seconds=10ms").want(http.StatusOK, "s: resident ")
}
