//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// find returns the first node, depth first, that matches.
func find(nodes []*Node, matches func(*Node) bool) *Node {
	for _, n := range nodes {
		if matches(n) {
			return n
		}
		if found := find(n.Children, matches); found != nil {
			return found
		}
	}
	return nil
}

func under(w *Walker, field string) Counts {
	if n := find(w.Roots(), func(n *Node) bool { return n.Field == field }); n != nil {
		return sum([]*Node{n}, "")
	}
	return Counts{}
}

type (
	twoGraphs struct{ light, heavy *carrier }
	carrier   struct {
		edges [2]*carrier
		cargo *cargo
		_     int
	}
	cargo struct { // of a carrier's size, so that they share spans
		data *[64]byte
		_    [3]int
	}
)

// Whatever the room, bytes go to their own holder or to none that is named.
func TestFullStackMixesNoHolders(t *testing.T) {
	const n = 20_000
	random := rand.New(rand.NewPCG(3, 4))
	light, heavy := make([]*carrier, n), make([]*carrier, n)
	for i := range n {
		light[i], heavy[i] = &carrier{cargo: new(cargo)}, &carrier{cargo: &cargo{data: new([64]byte)}}
	}
	for _, all := range [][]*carrier{light, heavy} {
		for i, c := range all {
			c.edges = [2]*carrier{all[(i+1)%n], all[random.IntN(n)]}
		}
	}
	plant(t, &twoGraphs{light[0], heavy[0]})
	var exact int
	for most := int64(512 << 10); most < 8<<20; most += most / 4 {
		o := testOptions()
		o.Memory = memory.NewAccount(nil, most)
		w, err := Open(o)
		if err == nil {
			w.stackItems = 16
			_, err = w.Walk(t.Context())
			w.Close()
		}
		if errors.Is(err, ErrNoMemory) {
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		light, heavy := under(w, ".light").Bytes, under(w, ".heavy").Bytes
		if light > n*64 || heavy > n*128 {
			t.Errorf("with %d bytes, the graphs have %d and %d", most, light, heavy)
		}
		if light == n*64 && heavy == n*128 {
			exact++
		}
	}
	if exact == 0 {
		t.Error("no walk had room to be exact")
	}
}

func TestPathsThatMustBeMergedKeepOnlyWhatIsTrueOfBoth(t *testing.T) {
	w := mustOpen(t, testOptions())
	below := func(parent *path) *path { return w.add(parent, &path{node: new(Node)}) }
	app, other := below(w.root(Global, "app", User)), below(w.root(Global, "other", User))
	if p := w.commonRest(below(below(app)), below(app)); !p.node.Rest || p.parent != app {
		t.Errorf("within one root: %+v", p.node)
	}
	if p := w.commonRest(app, other); p.root.node.Kind != Unknown {
		t.Errorf("of two roots: %+v", p.root.node)
	}
}

func TestListNeedsNoRoomOnTheStack(t *testing.T) {
	type link struct {
		value *cargo
		next  *link
	}
	var list *link
	for range 10_000 {
		list = &link{new(cargo), list}
	}
	plant(t, list)
	w := mustOpen(t, testOptions())
	w.stackItems = 4096
	if totals := mustWalk(t, w); totals.Rescanned != 0 || under(w, ".value").Objects != 10_000 {
		t.Errorf("%+v, %+v", totals, under(w, ".value"))
	}
}

func TestLargeTypeMakesNoGarbageForEachWord(t *testing.T) {
	type table struct {
		_     int
		slots [200_000]struct {
			key  string
			leaf *leaf
		}
	}
	big, shared := new(table), new(leaf)
	for i := range big.slots {
		big.slots[i].key, big.slots[i].leaf = "key", shared
	}
	plant(t, big)
	o := testOptions()
	o.Memory = memory.NewAccount(nil, 0)
	w := mustOpen(t, o)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	mustWalk(t, w)
	runtime.ReadMemStats(&after)
	if allocated := int64(after.TotalAlloc - before.TotalAlloc); allocated > o.Memory.Held() || under(w, ".slots[].leaf").Objects != 1 {
		t.Errorf("it allocated %d bytes and was charged %d", allocated, o.Memory.Held())
	}
}

type literal struct {
	leaves  map[int]*leaf
	cargoes map[int]*cargo
}

var plantedLiteral = &literal{}

// Neither a global nor a stack has types, and the headers of all maps are alike.
func TestMapsOfOneGlobalKeepTheirOwnTypes(t *testing.T) {
	plantedLiteral.leaves, plantedLiteral.cargoes = map[int]*leaf{}, map[int]*cargo{}
	t.Cleanup(func() { *plantedLiteral = literal{} })
	for i := range 1000 {
		plantedLiteral.leaves[i], plantedLiteral.cargoes[i] = new(leaf), new(cargo)
	}
	w := mustOpen(t, testOptions())
	mustWalk(t, w)
	for _, name := range []string{"*heapwalk.leaf", "*heapwalk.cargo"} {
		if found := sum(globalRoots(w), name); found.Objects != 1000 || sum(globalRoots(w), "map[int]"+name).Objects != 1 {
			t.Errorf("found %+v of %s", found, name)
		}
	}
}

// The first variable of all, and one that lies just after its own literal, give their names as any other does.
func TestLiteralIsNamedByItsVariableWhereverThatIs(t *testing.T) {
	keep, words, mask := new(pinned), new([8]uintptr), &[1]byte{0b1_0001}
	defer runtime.KeepAlive(keep)
	start := keep.address(words)
	words[0], words[4] = start+6*wordSize, start+2*wordSize
	first, second := &variable{name: "first"}, &variable{name: "second"}
	g := globals{
		process: &process{data: segment{extent{start, start + 8*wordSize}, keep.address(mask)}}, budget: new(budget),
		placeTable: &placeTable{places: []place{{address: start, size: wordSize}, {address: start + 4*wordSize, size: wordSize}}},
		variables:  map[uintptr]*variable{start: first, start + 4*wordSize: second},
	}
	if g.findLiterals(); g.at(words[0]+wordSize) != first || g.at(words[4]) != second {
		t.Errorf("%+v", g.places)
	}
}

func TestOpenWalkersShareThePlacesOfGlobals(t *testing.T) {
	first, second := mustOpen(t, testOptions()), mustOpen(t, testOptions())
	if first.globals.placeTable != second.globals.placeTable {
		t.Error("each has a table of its own")
	}
	if mustWalk(t, first); len(first.globals.variables) == 0 || len(second.globals.variables) != 0 {
		t.Errorf("after a walk of the first they know %d and %d variables", len(first.globals.variables), len(second.globals.variables))
	}
}

type disguised struct {
	next  unsafe.Pointer
	queue chan *disguised
	_     [5]int
	_     *int // for a shape that no other struct has
}

func TestGuessIsNotMergedIntoWhatIsKnown(t *testing.T) {
	var list *disguised
	for range 100 {
		list = &disguised{next: unsafe.Pointer(list), queue: make(chan *disguised)}
	}
	plant(t, list)
	w := mustOpen(t, testOptions())
	mustWalk(t, w)
	known := find(w.Roots(), func(n *Node) bool { return strings.HasSuffix(n.Name, ".disguised") })
	if known == nil || known.Guessed || known.Objects != 1 || !slices.ContainsFunc(known.Children, func(n *Node) bool { return n.Guessed && n.Objects == 99 }) {
		t.Errorf("%+v", known)
	}
}
