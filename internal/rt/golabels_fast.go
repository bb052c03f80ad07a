//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"context"
	"runtime/pprof"
	"sync"
	"unsafe"
)

//go:linkname getGoroutineLabels runtime/pprof.runtime_getProfLabel
func getGoroutineLabels() unsafe.Pointer

//go:linkname setGoroutineLabels runtime/pprof.runtime_setProfLabel
func setGoroutineLabels(unsafe.Pointer)

// A goroutine's labels are a pointer to a slice of these, sorted by key.
type labelPair struct{ key, value string }

// LabelScope is a context that can add pprof labels to itself and to the
// goroutine, and take them off the goroutine again.
type LabelScope struct {
	context.Context
	before, after unsafe.Pointer
}

// Push gives the calling goroutine and the scope the labels of the context and
// the pairs, which are sorted by key, on top of those that the goroutine has.
func (s *LabelScope) Push(pairs ...string) {
	s.before = getGoroutineLabels()
	if s.before == nil && len(pairs) <= 4 && s.Context.Value(labelsInContext().key) == nil {
		// The usual request: one allocation, where pprof.WithLabels takes three.
		// It is apart from s, since profiles and goroutines keep it for long.
		set := new(struct {
			list []labelPair
			room [2]labelPair
		})
		set.list = set.room[:len(pairs)/2]
		for i := range set.list {
			set.list[i] = labelPair{pairs[2*i], pairs[2*i+1]}
		}
		s.after = unsafe.Pointer(set)
		setGoroutineLabels(s.after)
		return
	}
	var inherited []string
	if s.before != nil {
		// A goroutine inherits labels from its creator and a context does not,
		// so the host may have set some that only the goroutine knows.
		for _, l := range *(*[]labelPair)(s.before) {
			if _, ok := pprof.Label(s.Context, l.key); !ok {
				inherited = append(inherited, l.key, l.value)
			}
		}
	}
	if inherited != nil {
		pairs = append(inherited, pairs...)
	}
	pprof.SetGoroutineLabels(pprof.WithLabels(s.Context, pprof.Labels(pairs...)))
	s.after = getGoroutineLabels()
}

// Value implements context.Context.
func (s *LabelScope) Value(key any) any {
	if s.after == nil || key != labelsInContext().key {
		return s.Context.Value(key)
	}
	value := labelsInContext().value
	(*[2]unsafe.Pointer)(unsafe.Pointer(&value))[1] = s.after // the same type, another pointer
	return value
}

// labelsInContext returns the key under which runtime/pprof keeps labels in a
// context, and a value of the type that it keeps there.
var labelsInContext = sync.OnceValue(func() *keySpy {
	spy := &keySpy{Context: context.Background()}
	labelled := pprof.WithLabels(spy, pprof.Labels())
	spy.value = labelled.Value(spy.key)
	return spy
})

type keySpy struct {
	context.Context
	key, value any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

// Claim prepares for [LabelScope.RestoreIfOwner]. Call it on the goroutine that pushed.
func (s *LabelScope) Claim() {}

// Restore gives the calling goroutine the labels from before the push.
func (s *LabelScope) Restore() { setGoroutineLabels(s.before) }

// RestoreIfOwner is Restore for a caller that may be any goroutine. It leaves
// alone one that does not carry the pushed labels.
func (s *LabelScope) RestoreIfOwner() {
	if getGoroutineLabels() == s.after {
		s.Restore()
	}
}
