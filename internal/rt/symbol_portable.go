//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"reflect"
	"runtime"
	"strings"
	"sync"
)

// StartLine returns the line on which a frame's function begins, or 0 in a Go release
// that keeps it elsewhere.
func StartLine(f *runtime.Frame) int {
	if line := reflect.ValueOf(f).Elem().FieldByName("startLine"); line.CanInt() {
		return int(line.Int())
	}
	return 0
}

// symbols maps a symbolKey to a name. The program's generic functions bound its size.
var symbols sync.Map

type symbolKey struct {
	entry    uintptr // of the function that holds the code, which another may be inlined into
	function string
}

// Symbol returns the linker's name for a frame's function, if [LearnSymbol] was told it.
// That of a generic function holds its type arguments, where f.Function has "[...]".
func Symbol(f *runtime.Frame) string {
	found, _ := symbols.Load(symbolKey{f.Entry, f.Function})
	if symbol, ok := found.(string); ok {
		return symbol
	}
	return f.Function
}

// LearnSymbol takes the name that a profile of runtime/pprof gives to the code at pc.
// No public function of the runtime has it.
func LearnSymbol(pc uintptr, symbol string) {
	from, to := strings.IndexByte(symbol, '['), strings.LastIndexByte(symbol, ']')
	if f := runtime.FuncForPC(pc); f != nil && from >= 0 && to > from {
		symbols.Store(symbolKey{f.Entry(), symbol[:from] + "[...]" + symbol[to+1:]}, symbol)
	}
}
