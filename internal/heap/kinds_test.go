//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heap_test

import (
	"container/list"
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unique"
	"weak"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/memory"
)

const (
	pageBytes = 4096
	pages     = 2048
	planted   = pages * pageBytes
)

type page struct{ body []byte }

func newPage() *page { return &page{make([]byte, pageBytes)} }

// app has a field for each way to keep memory, so that a path says which was used.
type app struct {
	few, many   *list.List
	left, right *vertex
	pool        sync.Pool
	handles     []unique.Handle[string]
	weak        []weak.Pointer[page]
	strong      []*page
	done        chan struct{}
	life        context.Context
	nested      any
	long        *page
}

var theApp *app

type vertex struct {
	edges [3]*vertex
	data  *[96]byte
}

type ring struct {
	other *ring
	body  []byte
}

// wait parks goroutines until the test ends.
func wait(t *testing.T) chan struct{} {
	done := make(chan struct{})
	t.Cleanup(func() { close(done) })
	return done
}

//go:noinline
func selectOnOwnQueue(done chan struct{}, started *sync.WaitGroup) {
	queue := make(chan [pageBytes]byte, pages/64)
	started.Done()
	select {
	case <-done:
	case <-queue:
	}
}

type frameLink struct {
	next *frameLink
	page *page
}

// descend keeps each page only through a chain of variables on the stack.
//
//go:noinline
func descend(depth int, above *frameLink, parked func()) int {
	if depth == 0 {
		parked()
		return len(above.page.body)
	}
	first := frameLink{above, escape(newPage())}
	second := frameLink{&first, escape(newPage())}
	return descend(depth-1, &second, parked)
}

var sink *page

func escape(p *page) *page {
	sink, sink = p, nil
	return p
}

func blockQueue(t *testing.T, register func(block func())) {
	entered, done := make(chan struct{}, 1), wait(t)
	register(func() {
		select {
		case entered <- struct{}{}:
		default:
		}
		<-done
	})
	runtime.GC()
	<-entered
}

// Each kind keeps about planted bytes. The first holder must have them, and say all of the phrases.
var kinds = []struct {
	name    string
	plant   func(*testing.T, *app)
	phrases []string
}{
	{"two lists of one type in one struct", func(_ *testing.T, a *app) {
		a.few, a.many = list.New(), list.New()
		for i := range pages {
			if a.many.PushBack(newPage()); i%2 == 0 {
				a.few.PushBack(newPage())
			}
		}
	}, []string{".many *list.List", ".body []byte"}},
	{"two graphs in the same spans", func(_ *testing.T, a *app) {
		const n = planted / 128
		random := rand.New(rand.NewPCG(1, 2))
		left, right := make([]*vertex, n), make([]*vertex, n)
		for i := range n {
			left[i], right[i] = new(vertex), &vertex{data: new([96]byte)}
		}
		for _, all := range [][]*vertex{left, right} {
			for i, v := range all {
				v.edges = [3]*vertex{all[(i+1)%n], all[random.IntN(n)], all[random.IntN(n)]}
			}
		}
		a.left, a.right = left[0], right[0]
	}, []string{".right *heap_test.vertex (linked)"}},
	{"a blocked finalizer", func(t *testing.T, _ *app) {
		blockQueue(t, func(block func()) { runtime.SetFinalizer(newPage(), func(*page) { block() }) })
		for range pages {
			runtime.SetFinalizer(newPage(), func(*page) {})
		}
	}, []string{"finalizers that are waiting to run -> *heap_test.page -> .body []byte", "/goroutines"}},
	{"blocked cleanups", func(t *testing.T, _ *app) {
		for range max(runtime.GOMAXPROCS(0)/4, 1) { // as many as the runtime has goroutines for them
			blockQueue(t, func(block func()) { runtime.AddCleanup(newPage(), func(int) { block() }, 0) })
		}
		for range pages {
			runtime.AddCleanup(new(page), func(*page) {}, newPage())
		}
	}, []string{"cleanups that are waiting to run", "/goroutines"}},
	{"many cleanups of one object", func(_ *testing.T, a *app) {
		a.long = new(page)
		for range 4 * pages {
			runtime.AddCleanup(a.long, func([]byte) {}, make([]byte, pageBytes/4))
		}
	}, []string{"kept by cleanups"}},
	{"a pool", func(_ *testing.T, a *app) {
		for range pages {
			a.pool.Put(newPage())
		}
	}, []string{"sync.Pool", "*heap_test.page"}},
	{"unique handles", func(_ *testing.T, a *app) {
		for i := range pages {
			a.handles = append(a.handles, unique.Make(strings.Repeat(string(rune(0x100+i%1024)), pageBytes/2-i/1024)))
		}
	}, []string{".handles []unique.Handle[string]"}},
	{"weak pointers before strong ones", func(_ *testing.T, a *app) {
		for i := range pages {
			a.strong = append(a.strong, newPage())
			a.weak = append(a.weak, weak.Make(a.strong[i]))
		}
	}, []string{".strong []*heap_test.page"}},
	{"selects that share a channel", func(t *testing.T, a *app) {
		var started sync.WaitGroup
		a.done = wait(t)
		for range 64 {
			started.Add(1)
			go selectOnOwnQueue(a.done, &started)
		}
		started.Wait()
	}, []string{"the stack of heap_test.selectOnOwnQueue in 64 goroutines"}},
	{"timers beside a chain too deep to tell apart", func(t *testing.T, a *app) {
		var timers []weak.Pointer[time.Timer]
		for range pages {
			p := newPage()
			timers = append(timers, weak.Make(time.AfterFunc(time.Hour, func() { p.body[0]++ })))
		}
		last := time.AfterFunc(time.Hour, func() {})
		a.nested = last
		for range 100 { // each closure is a step of its own
			inner := a.nested
			a.nested = func() any { return inner }
		}
		t.Cleanup(func() {
			for _, timer := range append(timers, weak.Make(last)) {
				timer.Value().Reset(0)
			}
		})
	}, []string{"kept by timers"}},
	{"contexts that are never cancelled", func(t *testing.T, a *app) {
		life, stop := context.WithCancel(context.Background())
		t.Cleanup(stop)
		a.life = life
		for range pages {
			_, cancel := context.WithCancel(context.WithValue(life, ring{}.other, newPage()))
			_ = cancel // never called: that is the leak
		}
	}, []string{".life *context.cancelCtx", "*heap_test.page"}},
	{"a chain of variables on a deep stack", func(t *testing.T, _ *app) {
		parked, done := make(chan struct{}), wait(t)
		go descend(1000, nil, func() {
			close(parked)
			<-done
		})
		<-parked
	}, []string{"the stack of heap_test.descend"}},
	{"cycles with finalizers", func(t *testing.T, _ *app) {
		var rings []weak.Pointer[ring]
		for range pages {
			r := &ring{body: make([]byte, pageBytes)}
			r.other = &ring{other: r}
			runtime.SetFinalizer(r, func(*ring) {})
			rings = append(rings, weak.Make(r))
		}
		t.Cleanup(func() {
			for _, r := range rings {
				runtime.SetFinalizer(r.Value(), nil)
			}
		})
	}, []string{"kept by finalizers -> *heap_test.ring"}},
}

func TestEachKindHasItsHolder(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // two collections would empty the pool
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			// The kind before may still be running its finalizers or timers.
			for runtime.GC(); heap.Resident(heap.Options{}).LiveBytes > planted/2; runtime.GC() {
				runtime.Gosched()
			}
			theApp = new(app)
			t.Cleanup(func() { theApp = nil })
			kind.plant(t, theApp)
			runtime.GC()
			r, err := heap.Analyze(t.Context(), heap.Options{Memory: memory.NewAccount(nil, 8<<20)})
			if err != nil || r.Method != heap.MethodWalk {
				t.Fatal(err, r)
			}
			first := render.NewHeapReport(r).Holders[0]
			lacks := func(phrase string) bool { return !strings.Contains(first.Summary, phrase) }
			if first.Bytes < planted*7/10 || first.Bytes > planted*12/10 || slices.ContainsFunc(kind.phrases, lacks) {
				t.Errorf("want %d bytes with %q, got: %s", planted, kind.phrases, first.Summary)
			}
		})
	}
}
