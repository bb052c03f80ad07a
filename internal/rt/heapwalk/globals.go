//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"unsafe"
	"weak"

	"golang.org/x/sys/unix"
)

// globals names the global variables: from the symbol table, or in a stripped binary by
// the functions whose code refers to them.
type globals struct {
	process *process
	budget  *budget
	owner   func(string) Owner

	file    *os.File // nil if there is no symbol table
	symbols *symbolTable
	slide   uintptr // from a symbol's value to its address
	*placeTable
	variables map[uintptr]*variable // by the address of a place
	unnamed   variable
}

// placeTable is shared by the walkers that are open at once, and is not changed after that. So a literal
// keeps the name of the variable that pointed to it when the first of them opened.
type placeTable struct {
	places      []place // in order of address
	fromSymbols bool
}

// sharedPlaces is weak, so that the table is freed with the last walker.
var sharedPlaces struct {
	sync.Mutex
	table weak.Pointer[placeTable]
}

// place is where a variable begins. It is small, since a binary has tens of thousands and few point to the heap.
type place struct {
	address uintptr
	size    uint32 // 0 if it reaches to the next place
	name    uint32 // in the symbol table
	// users are instructions that refer to it, as offsets in the code.
	users [3]uint32
	// pointedFrom is 1 more than the offset in the data of a global that points here, or 0 if none does.
	pointedFrom uint32
}

const placeBytes = 2 * int(unsafe.Sizeof(place{})) // with the slack of a slice that grows

type variable struct {
	address uintptr
	name    string
	owner   Owner
	root    *path
}

func findGlobals(p *process, b *budget, owner func(string) Owner) *globals {
	g := &globals{
		process: p, budget: b, owner: owner, variables: map[uintptr]*variable{},
		unnamed: variable{address: p.data.start, name: "unnamed globals", owner: System},
	}
	if !g.openSymbols() {
		g.close()
	}
	sharedPlaces.Lock()
	defer sharedPlaces.Unlock()
	if g.placeTable = sharedPlaces.table.Value(); g.placeTable != nil && g.fromSymbols == (g.file != nil) {
		b.force(len(g.places) * placeBytes / 2) // any walker may be the last to have it
		return g
	}
	g.placeTable = new(placeTable)
	if g.fromSymbols = g.file != nil && g.readSymbols(); !g.fromSymbols {
		g.close()
		g.places = nil
		g.findUsers()
	}
	g.findLiterals()
	sharedPlaces.table = weak.Make(g.placeTable)
	return g
}

func (g *globals) close() {
	if g.file != nil {
		_ = g.file.Close() // it was only read
		g.file = nil
	}
}

func (g *globals) has(address uintptr) bool {
	return g.process.data.has(address) || g.process.bss.has(address)
}

func (g *globals) add(p place) {
	g.budget.force(placeBytes)
	g.places = append(g.places, p)
}

func (g *globals) sort() {
	slices.SortFunc(g.places, func(a, b place) int { return cmp.Compare(a.address, b.address) })
}

// openSymbols reports whether the executable has a symbol table.
func (g *globals) openSymbols() bool {
	const entryTag = 9 // AT_ENTRY: where the entry point was loaded
	vector, _ := unix.Auxv()
	entry := slices.IndexFunc(vector, func(pair [2]uintptr) bool { return pair[0] == entryTag })
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return false
	}
	g.file = file
	if g.symbols, err = openSymbolTable(file); err != nil || entry < 0 {
		return false
	}
	g.slide = vector[entry][1] - uintptr(g.symbols.entry)
	return true
}

// readSymbols reports whether the symbol table describes this program.
func (g *globals) readSymbols() bool {
	err := g.symbols.each(func(s symbol) {
		if address := uintptr(s.Value) + g.slide; s.Size != 0 && g.has(address) {
			g.add(place{address: address, size: uint32(min(s.Size, 1<<32-1)), name: s.Name})
		}
	})
	g.sort()
	ours := g.placeOf(uintptr(unsafe.Pointer(&probeData)))
	return err == nil && ours != nil && strings.HasSuffix(g.symbols.name(ours.name), ".probeData")
}

// findUsers makes a place of each address that the code refers to. It goes backwards, since
// the linker puts the user's packages last.
func (g *globals) findUsers() {
	text, index := g.process.text, map[uintptr]int{}
	for pc := text.end&^3 - 8; pc > text.start; pc -= instructionStep() {
		address := referredTo(pc)
		if address%wordSize != 0 || !g.has(address) {
			continue
		}
		i, known := index[address]
		if !known {
			g.budget.force(48) // for the index
			i, index[address] = len(g.places), len(g.places)
			g.add(place{address: address})
		}
		users, offset := &g.places[i].users, uint32(pc-text.start)
		// Instructions that are close together are most likely in one function.
		if free := slices.Index(users[:], 0); free == 0 || free > 0 && users[free-1]-offset > 128 {
			users[free] = offset
		}
	}
	g.sort()
}

// referredTo returns the address that the instruction at pc loads, stores or takes, or 0.
func referredTo(pc uintptr) uintptr {
	first := load32(pc)
	if runtime.GOARCH == "amd64" {
		// A 64-bit prefix, then MOV or LEA, then an operand relative to the next instruction.
		if op := byte(first >> 8); first&0xc700fb != 0x050048 || op != 0x8b && op != 0x89 && op != 0x8d {
			return 0
		}
		return pc + 7 + uintptr(int32(load32(pc+3)))
	}
	// ADRP gives a page, and the next instruction adds to its register.
	second := load32(pc + 4)
	if first&0x9f000000 != 0x90000000 || second>>5&31 != first&31 {
		return 0
	}
	pages := int32(first>>5<<13|first>>29&3<<11) >> 11
	page, offset := pc&^0xfff+uintptr(pages)<<12, uintptr(second>>10&0xfff)
	switch {
	case second&0xffc00000 == 0x91000000: // ADD
		return page + offset
	case second&0xff800000 == 0xf9000000: // LDR or STR
		return page + offset*wordSize
	}
	return 0
}

// findLiterals gives places to values such as that of var x = &T{}, which the compiler lays out
// among the globals with no name. They are named after the variable that points to them.
func (g *globals) findLiterals() {
	data := g.process.data
	var literals []place
	for at := data.start; at < data.end; at += wordSize {
		target := load(at)
		if !data.isPointer(at) || !g.has(target) {
			continue
		}
		// Unless a symbol says otherwise, a pointer to just before itself is a struct's pointer to itself.
		if p := g.placeOf(at); at-target < 64 && (p == nil || p.size == 0) {
			continue
		}
		from := uint32(at-data.start) + 1
		switch p := g.placeOf(target); {
		case p != nil && p.address == target:
			p.pointedFrom = cmp.Or(p.pointedFrom, from)
		case p == nil || p.size == 0:
			g.budget.force(placeBytes)
			literals = append(literals, place{address: target, pointedFrom: from})
		}
	}
	g.places = slices.Concat(g.places, literals) // which leaves no slack
	g.sort()
}

func (g *globals) placeOf(address uintptr) *place {
	i := sort.Search(len(g.places), func(i int) bool { return g.places[i].address > address }) - 1
	if i < 0 || g.places[i].size != 0 && address-g.places[i].address >= uintptr(g.places[i].size) {
		return nil
	}
	return &g.places[i]
}

// anyPlaceOf is placeOf for any variable. One that has no pointers lies outside the segments, and is looked up each time.
func (g *globals) anyPlaceOf(address uintptr) *place {
	if g.has(address) {
		return g.placeOf(address)
	}
	var found *place
	if g.file != nil {
		_ = g.symbols.each(func(s symbol) { // after an error it has no name
			if start := uintptr(s.Value) + g.slide; address-start < uintptr(s.Size) {
				found = &place{address: start, size: uint32(s.Size), name: s.Name}
			}
		})
	}
	return found
}

// at returns the variable that an address belongs to.
func (g *globals) at(address uintptr) *variable {
	p := g.placeOf(address)
	if p == nil {
		return &g.unnamed
	}
	if v := g.variables[p.address]; v != nil {
		return v
	}
	g.budget.force(32)
	g.variables[p.address] = &g.unnamed // until it is known, which ends a loop of literals
	v := &variable{address: p.address}
	switch {
	case p.users[0] != 0:
		v.name, v.owner = g.nameByUsers(p)
	case p.name != 0:
		v.name = g.symbols.name(p.name)
		v.owner = g.owner(v.name)
	}
	if literal := v.name == "" || strings.Contains(v.name, "..stmp_"); literal && p.pointedFrom != 0 {
		v = g.at(g.process.data.start + uintptr(p.pointedFrom-1))
	}
	if v.name != "" {
		g.budget.force(64 + len(v.name))
		g.variables[p.address] = v
	}
	return g.variables[p.address]
}

func (g *globals) nameByUsers(p *place) (string, Owner) {
	var names []string
	owner := System
	for _, offset := range p.users {
		if f := g.process.function(g.process.text.start + uintptr(offset)); offset != 0 && f != nil && !slices.Contains(names, f.Name()) {
			names, owner = append(names, f.Name()), min(owner, g.owner(f.Name()))
		}
	}
	if len(names) == 0 {
		return "", System
	}
	// Nearly every variable is used by its package's init, so that says least.
	isInit := func(name string) bool { return strings.HasSuffix(name, ".init") }
	if others := slices.DeleteFunc(slices.Clone(names), isInit); len(others) > 0 {
		names = others
	}
	slices.Sort(names)
	return "a global used by " + strings.Join(names, ", "), owner
}
