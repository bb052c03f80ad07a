package pipe

import (
	"slices"
	"sync"

	"github.com/diagpipe/diagpipe/internal/event"
)

// TruncatedPC ends a stack whose root was cut off.
const TruncatedPC uintptr = 1

// No code lies in the first page of memory, so its addresses can stand for names.
const maxNamedPC = 4095

var named = struct {
	sync.Mutex
	names []string // names[pc-1]
}{names: []string{event.TruncatedFunc}}

// NamedPC returns a stand-in address that is shown as a frame of this name, such
// as "[kernel]". Names must come from a small, fixed set.
func NamedPC(name string) uintptr {
	named.Lock()
	defer named.Unlock()
	i := slices.Index(named.names, name)
	if i < 0 {
		i = len(named.names)
		named.names = append(named.names, name)
	}
	return uintptr(i + 1)
}

// PCName returns the name behind an address from NamedPC.
func PCName(pc uintptr) (string, bool) {
	if pc == 0 || pc > maxNamedPC {
		return "", false
	}
	named.Lock()
	defer named.Unlock()
	if int(pc) > len(named.names) {
		return "", false
	}
	return named.names[pc-1], true
}
