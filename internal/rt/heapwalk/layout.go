//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"fmt"
	"strings"
)

// The allocator's geometry. probeObjects fails if any of it is wrong.
const (
	pageSize      = 8 << 10
	arenaSize     = 64 << 20
	pagesPerArena = arenaSize / pageSize
	arenaCount    = 1 << 22 // of 48 bits of address
	// An object with pointers up to this size has a bitmap at its span's end. A larger one has a type.
	maxBitmapObject = 512
	bitmapBytes     = pageSize / wordSize / 8
	// An object over this size has a span to itself, which holds its type.
	maxSharedObject = 32 << 10
)

// constants is what has to be known before the binary's descriptions of types can be read,
// and what those do not describe. Most are offsets in bytes.
type constants struct {
	ModuleTypes uintptr // runtime.moduledata.types

	// internal/abi.Type, and the structs that extend it for each kind.
	TypeSize, TypePointerBytes, TypeFlags, TypeAlign, TypeKind, TypeBitmap, TypeName uintptr
	TypeElem, MapGroup, StructFields, StructPackage, InterfaceMethods                uintptr
	FieldSize, FieldType, FieldOffset                                                uintptr
	FlagUncommon, FlagExtraStar                                                      uintptr
	ItabType                                                                         uintptr

	SpanInUse uintptr // a value of mspan.state

	// The records that a span keeps beside some objects, which the runtime calls specials.
	SpecialBody, KindFinalizer, KindWeak, KindProfile, KindCleanup uintptr
	BucketDepth, BucketStack                                       uintptr

	// runtime._func, and the numbers of the tables and the data that follow it.
	FuncFrameSizes, FuncTableCount, FuncFlags, FuncDataCount, FuncTables, FlagAssembly uintptr
	TableStackMap, DataArgs, DataLocals, DataObjects, ObjectRecordSize                 uintptr

	// Values of g.atomicstatus.
	StatusRunning, StatusWaiting, StatusDead, StatusLeaked, StatusScanBit uintptr
}

func assumedConstants() constants {
	return constants{
		ModuleTypes: 296,

		TypeSize: 0, TypePointerBytes: 8, TypeFlags: 20, TypeAlign: 21, TypeKind: 23, TypeBitmap: 32, TypeName: 40,
		TypeElem: 48, MapGroup: 64, StructFields: 56, StructPackage: 80, InterfaceMethods: 64,
		FieldSize: 24, FieldType: 8, FieldOffset: 16,
		FlagUncommon: 1, FlagExtraStar: 2,
		ItabType: 8,

		SpanInUse: 1,

		SpecialBody: 24, KindFinalizer: 2, KindWeak: 3, KindProfile: 4, KindCleanup: 7,
		BucketDepth: 40, BucketStack: 48,

		FuncFrameSizes: 16, FuncTableCount: 28, FuncFlags: 41, FuncDataCount: 43, FuncTables: 44, FlagAssembly: 4,
		TableStackMap: 1, DataArgs: 0, DataLocals: 1, DataObjects: 2, ObjectRecordSize: 16,

		StatusRunning: 2, StatusWaiting: 4, StatusDead: 6, StatusLeaked: 10, StatusScanBit: 0x1000,
	}
}

// offsets are those of the runtime's fields, as the binary itself describes them. Even a
// stripped binary does, since the allocator needs the types.
type offsets struct {
	ModuleText, ModuleTextEnd, ModuleData, ModuleDataEnd, ModuleBSS, ModuleBSSEnd    uintptr
	ModuleDataMask, ModuleBSSMask, ModuleCodeTables, ModuleFuncData, ModuleFunctions uintptr

	SpanStart, SpanLimit, SpanObjectSize, SpanClass, SpanState uintptr
	SpanFreeIndex, SpanAllocBits, SpanSpecials, SpanType       uintptr
	SpecialNext, SpecialOffset, SpecialKind                    uintptr

	MapUsed, MapSeed, MapDirectory, MapDirectoryLength, TableGroups uintptr
	ChanBuffer, ChanElem                                            uintptr

	StackLow, StackHigh, GStatus, GStart  uintptr
	GSP, GPC, GFP, CallSP, CallPC, CallFP uintptr // where it paused, and where it made a system call

	GWaiting, SudogG, SudogNext, SudogElem, SudogChan uintptr // a sudog is one goroutine's wait for one thing
}

// read fills in o from the runtime's structs, which are keyed by name.
func (o *offsets) read(structs map[string]*goType) (err error) {
	in := func(name string) func(string) uintptr {
		return func(fields string) uintptr { return offsetOf(structs[name], name, fields, &err) }
	}
	module, span, special := in("runtime.moduledata"), in("runtime.mspan"), in("runtime.special")
	header, channel, g := in("maps.Map"), in("runtime.hchan"), in("runtime.g")
	sudog := in("runtime.sudog")
	*o = offsets{
		ModuleText: module("text"), ModuleTextEnd: module("etext"),
		ModuleData: module("data"), ModuleDataEnd: module("edata"), ModuleDataMask: module("gcdatamask.bytedata"),
		ModuleBSS: module("bss"), ModuleBSSEnd: module("ebss"), ModuleBSSMask: module("gcbssmask.bytedata"),
		ModuleCodeTables: module("pctab"), ModuleFuncData: module("gofunc"), ModuleFunctions: module("ftab"),

		SpanStart: span("startAddr"), SpanLimit: span("limit"), SpanObjectSize: span("elemsize"),
		SpanClass: span("spanclass"), SpanState: span("state"), SpanFreeIndex: span("freeindex"),
		SpanAllocBits: span("allocBits"), SpanSpecials: span("specials"), SpanType: span("largeType"),
		SpecialNext: special("next"), SpecialOffset: special("offset"), SpecialKind: special("kind"),

		MapUsed: header("used"), MapSeed: header("seed"), MapDirectory: header("dirPtr"), MapDirectoryLength: header("dirLen"),
		TableGroups: in("maps.table")("groups.data"),
		ChanBuffer:  channel("buf"), ChanElem: channel("elemtype"),

		StackLow: g("stack.lo"), StackHigh: g("stack.hi"), GStatus: g("atomicstatus"), GStart: g("startpc"),
		GSP: g("sched.sp"), GPC: g("sched.pc"), GFP: g("sched.bp"),
		CallSP: g("syscallsp"), CallPC: g("syscallpc"), CallFP: g("syscallbp"),

		GWaiting: g("waiting"), SudogG: sudog("g"), SudogNext: sudog("waitlink"),
		SudogElem: sudog("elem.vu"), SudogChan: sudog("c.maybeTraceablePtr.vu"),
	}
	return err
}

// offsetOf returns the offset of a path of fields in a struct, or sets *err.
func offsetOf(t *goType, name, fields string, err *error) (offset uintptr) {
	for part := range strings.SplitSeq(fields, ".") {
		f := t.field(part)
		if f == nil {
			*err = fmt.Errorf("the binary does not describe %s.%s", name, fields)
			return 0
		}
		offset, t = offset+f.offset, f.typ
	}
	return offset
}

// describedStructs are the names that are looked up.
var describedStructs = []string{
	"runtime.moduledata", "runtime.mspan", "runtime.special", "runtime.g", "runtime.hchan", "maps.Map", "maps.table",
	"runtime.sudog", "runtime.p", "runtime.m", "runtime.mPadded",
}
