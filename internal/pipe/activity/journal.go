package activity

import "sync/atomic"

// Journal is told of each request by the goroutine that begins, renames or ends it, so
// that it is up to date at a crash. Its methods must not block.
type Journal interface {
	// Begin is given the start by rt.Now. It must not keep n.
	Begin(id uint64, start int64, n *Name)
	Rename(id uint64, n *Name)
	End(id uint64, at int64)
	// Forget is End for a request that was excluded or replaced.
	Forget(id uint64)
}

var journal atomic.Pointer[Journal]

// SetJournal sets the process's one journal. A call that has begun may still run after remove returns.
func SetJournal(j Journal) (remove func()) {
	release := Watch(Requests | Routes)
	journal.Store(&j)
	return func() {
		journal.CompareAndSwap(&j, nil)
		release()
	}
}

// journal returns the journal that wants to know of a, or nil.
func (a *Activity) journal() Journal {
	if j := journal.Load(); j != nil && a.name.Kind == Request {
		return *j
	}
	return nil
}
