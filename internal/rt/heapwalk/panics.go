//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import "github.com/diagpipe/diagpipe/internal/memory"

// RulesOutPanic reports whether it is certain that no goroutine is running the deferred calls of a panic.
// It reads the runtime's own record of each, so no stack is too deep for it, and it copies none.
func RulesOutPanic(account *memory.Account) bool {
	w, err := Open(Options{Memory: account, Owner: func(string) Owner { return System }})
	if err != nil {
		return false
	}
	defer w.Close()
	found, seen := false, uintptr(0)
	err = isolated(func() (err error) {
		record, listed := offsetOf(w.gType, "runtime.g", "_panic", &err), load(w.allGs+wordSize)
		for g := range w.goroutines {
			seen++
			found = found || w.status(g) != w.StatusDead && load(g+record) != 0
		}
		found = found || seen < listed
		return err
	})
	return err == nil && !found
}
