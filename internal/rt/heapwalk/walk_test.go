//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

func testOptions() Options {
	return Options{Owner: func(name string) Owner {
		switch {
		case strings.Contains(name, "heapwalk.Test"), strings.Contains(name, "heapwalk.plant"):
			return User
		case strings.HasPrefix(name, "runtime."), strings.HasPrefix(name, "sync."), strings.HasPrefix(name, "internal/"):
			return System
		}
		return Library
	}}
}

func mustOpen(t *testing.T, o Options) *Walker {
	t.Helper()
	w, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

func mustWalk(t *testing.T, w *Walker) Totals {
	t.Helper()
	totals, err := w.Walk(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return totals
}

// sum adds up the nodes whose name begins with a text.
func sum(nodes []*Node, name string) (c Counts) {
	for _, n := range nodes {
		below := sum(n.Children, name)
		c.Bytes, c.Objects = c.Bytes+below.Bytes, c.Objects+below.Objects
		if strings.HasPrefix(n.Name, name) {
			c.Bytes, c.Objects = c.Bytes+n.Bytes, c.Objects+n.Objects
		}
	}
	return c
}

// globalRoots leaves out the stacks, where a stale word may still point to an earlier test's objects or an outgrown table.
func globalRoots(w *Walker) []*Node {
	return slices.DeleteFunc(slices.Clone(w.Roots()), func(n *Node) bool { return n.Kind != Global })
}

type vertex struct {
	edges [3]*vertex
	_     int
}

var planted any

// plantGraph makes a random graph in which every vertex can be reached.
func plantGraph(t *testing.T, n int) {
	random := rand.New(rand.NewPCG(1, 2))
	all := make([]*vertex, n)
	for i := range all {
		all[i] = new(vertex)
	}
	for i, v := range all {
		v.edges = [3]*vertex{all[(i+1)%n], all[random.IntN(n)], all[random.IntN(n)]}
	}
	plant(t, all[0])
	clear(all)
}

//go:noinline
func plant(t *testing.T, v any) {
	planted = v
	t.Cleanup(func() { planted = nil })
}

func TestFullStackLosesNothing(t *testing.T) {
	const n = 50_000
	plantGraph(t, n)
	w := mustOpen(t, testOptions())
	w.stackItems = 16
	for range 2 { // the second walk must not add to the first
		totals := mustWalk(t, w)
		if found := sum(w.Roots(), "*heapwalk.vertex"); found.Objects != n || found.Bytes != n*32 || totals.Rescanned == 0 {
			t.Errorf("found %+v of %d vertices, with %+v", found, n, totals)
		}
	}
}

type (
	leaf     struct{ _ [40]byte }
	wideRing struct {
		_     int
		slots [40_000]*leaf // too many for the type to carry a bitmap
	}
)

func TestLargeObjectsOfEveryKindAreScanned(t *testing.T) {
	ring, array, slice := new(wideRing), new([20_000]*leaf), make([]any, 3000)
	made := reflect.New(reflect.ArrayOf(777, reflect.TypeFor[*leaf]())).Elem() // its type is not in the binary
	ring.slots[39_999], array[19_999], slice[2999] = new(leaf), new(leaf), new(leaf)
	big := make([]byte, 3<<20)
	made.Index(776).Set(reflect.ValueOf((*leaf)(unsafe.Pointer(&big[0]))))
	plant(t, []any{ring, array, slice, made.Addr().UnsafePointer()})

	w := mustOpen(t, testOptions())
	mustWalk(t, w)
	for _, root := range w.Roots() {
		if strings.Contains(root.Name, "plant") && sum([]*Node{root}, "").Bytes > 3<<20 && sum([]*Node{root}, "*heapwalk.leaf").Objects >= 3 {
			return
		}
	}
	t.Errorf("found %+v", sum(w.Roots(), "*heapwalk.leaf"))
}

// An interface that is being written can have one value's type and another's data.
func TestTornInterfaceIsNotBelieved(t *testing.T) {
	type wrong struct{ _, _, _ *int }
	torn := make([]any, 100)
	data := make([]byte, 1<<20)
	torn[0] = new(wrong)
	(*[2]unsafe.Pointer)(unsafe.Pointer(&torn[0]))[1] = unsafe.Pointer(&data[0])
	plant(t, torn)
	w := mustOpen(t, testOptions())
	mustWalk(t, w)
	if labelled, all := sum(w.Roots(), "*heapwalk.wrong"), sum(w.Roots(), ""); labelled.Objects != 0 || all.Bytes < 1<<20 {
		t.Errorf("%+v has the wrong type, of %+v", labelled, all)
	}
}

// plantInFrame parks with a word in its frame that it has finished with, and one that it has not.
//
//go:noinline
func plantInFrame(parked, leave chan bool) {
	finished, inUse := escape(new([5 << 20]byte)), escape(new([1 << 20]byte))
	runtime.Gosched() // both go to the frame
	runtime.KeepAlive(finished)
	parked <- true
	<-leave
	runtime.KeepAlive(inUse)
}

//go:noinline
func escape[T any](p *T) *T {
	planted = p
	planted = nil
	return p
}

func TestStackHoldsOnlyWhatItStillUses(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // so that both stay allocated
	parked, leave := make(chan bool), make(chan bool)
	defer close(leave)
	go plantInFrame(parked, leave)
	<-parked
	w := mustOpen(t, testOptions())
	var held int64
	// A goroutine that has been preempted is scanned without its map, so it gets time to park.
	for try := 0; try < 100 && held>>20 != 1; try++ {
		mustWalk(t, w)
		for _, root := range w.Roots() {
			if root.Kind == Stack && strings.HasSuffix(root.Name, "plantInFrame") {
				held = sum([]*Node{root}, "").Bytes
			}
		}
	}
	if held>>20 != 1 {
		t.Errorf("it holds %d bytes", held)
	}
}

// expiring is a context that ends once it has been asked so many times.
type expiring struct {
	context.Context
	left int
}

func (c *expiring) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestWalkEndsWithItsContext(t *testing.T) {
	plantGraph(t, 100_000)
	w := mustOpen(t, testOptions())
	whole := mustWalk(t, w)
	for _, checks := range []int{0, 1, 200} {
		totals, err := w.Walk(&expiring{context.Background(), checks})
		if !errors.Is(err, context.Canceled) || totals.Objects >= whole.Objects {
			t.Errorf("after %d checks: %+v of %+v, %v", checks, totals, whole, err)
		}
	}
}

// At any limit a walk is refused or finds everything. Only its detail may suffer.
func TestLittleMemoryCostsOnlyDetail(t *testing.T) {
	const n = 100_000
	plantGraph(t, n)
	var refused, whole int
	for most := int64(128 << 10); most < 4<<20; most += most / 4 {
		o := testOptions()
		o.Memory = memory.NewAccount(nil, most)
		w, err := Open(o)
		var totals Totals
		if err == nil {
			totals, err = w.Walk(t.Context())
			w.Close()
		}
		switch {
		case errors.Is(err, ErrNoMemory):
			refused++
		case err != nil || totals.Objects < n:
			t.Errorf("with %d bytes: %+v, %v", most, totals, err)
		default:
			whole++
		}
	}
	if refused == 0 || whole == 0 {
		t.Errorf("%d walks were refused and %d whole", refused, whole)
	}
}

func TestFaultIsRecovered(t *testing.T) {
	page, err := syscall.Mmap(-1, 0, 4096, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Munmap(page) //nolint:errcheck // it was mapped just now
	w := mustOpen(t, testOptions())
	for _, address := range []uintptr{8, uintptr(unsafe.Pointer(&page[0])), 1 << 55} {
		err := isolated(func() error {
			if w.peek(address) != 0 || !faulted(func() { sink = load(address) }) {
				return errors.New("it was read")
			}
			return nil
		})
		if err != nil {
			t.Errorf("%#x: %v", address, err)
		}
	}
}

var sink uintptr

// With any one assumption wrong, the walk is refused, or ends and leaves the process alive.
func TestEachAssumptionMadeWrong(t *testing.T) {
	plantGraph(t, 1000)
	// These are not probed: a wrong one only puts a stack's words in the wrong frame, or skips a stack.
	const harmless = "StatusWaiting StatusLeaked StatusDead StatusScanBit GSP GPC GFP CallSP CallPC CallFP"
	var tried int
	var accepted []string
	try := func(name string, change int, assumed constants, amend func(*offsets)) {
		tried++
		w, err := open(testOptions(), assumed, amend)
		if err != nil {
			return
		}
		defer w.Close()
		accepted = append(accepted, fmt.Sprintf("%s%+d", name, change))
		_, err = w.Walk(t.Context())
		if found := sum(globalRoots(w), "*heapwalk.vertex"); err == nil && found.Objects != 1000 && !strings.Contains(harmless, name) {
			t.Errorf("%s%+d was accepted, and the walk found %d of 1000", name, change, found.Objects)
		}
	}
	changes := []int{-8, 1, 8}
	if os.Getenv("DIAG_TEST_THOROUGH") != "" {
		changes = []int{-64, -16, -8, -4, -1, 1, 2, 4, 8, 16, 64, 4096}
	}
	shift := func(in any, field, change int) {
		v := reflect.ValueOf(in).Elem().Field(field)
		v.SetUint(v.Uint() + uint64(change))
	}
	for _, change := range changes {
		for f := range reflect.TypeFor[constants]().Fields() {
			assumed := assumedConstants()
			shift(&assumed, f.Index[0], change)
			try(f.Name, change, assumed, func(*offsets) {})
		}
		for f := range reflect.TypeFor[offsets]().Fields() {
			try(f.Name, change, assumedConstants(), func(o *offsets) { shift(o, f.Index[0], change) })
		}
	}
	t.Logf("%d of %d were accepted: %v", len(accepted), tried, accepted)
	if len(accepted) > tried/3 {
		t.Error("the probes catch too little")
	}
	runtime.GC() // which would throw at a heap that had been written to
}

func FuzzSymbolTable(f *testing.F) {
	// A header and one section, which is a table of symbols that is its own table of names.
	file := make([]byte, 128)
	copy(file, "\x7fELF\x02\x01")
	file[40], file[60], file[64+4], file[64+32] = 64, 1, 2, 48
	if _, err := openSymbolTable(bytes.NewReader(file)); err != nil {
		f.Fatal(err)
	}
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		table, err := openSymbolTable(bytes.NewReader(file))
		if err != nil {
			return
		}
		var count int
		err = table.each(func(s symbol) {
			count++
			table.name(s.Name)
		})
		if count*24 > len(file) || err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d symbols in %d bytes, %v", count, len(file), err)
		}
	})
}
