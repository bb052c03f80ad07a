//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"context"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
)

//go:linkname getGoroutineLabels runtime/pprof.runtime_getProfLabel
func getGoroutineLabels() unsafe.Pointer

//go:linkname setGoroutineLabels runtime/pprof.runtime_setProfLabel
func setGoroutineLabels(unsafe.Pointer)

// labelSet is a goroutine's labels. The runtime sees only the list, sorted by key.
// In a set of ours the owner lies just past the list's length, within its capacity:
// so any goroutine can be joined to its activity, and no profile shows a label that
// differs for each request.
type labelSet struct{ list []event.Label }

// ownerSlot has the layout of an event.Label whose value is never read as a string.
type ownerSlot struct {
	key   *byte // ownerKey
	_     int
	_     *byte
	owner uint64
}

var ownerKey byte

func hiddenOwner(labels []event.Label) uint64 {
	if n := len(labels); n < cap(labels) {
		if slot := (*ownerSlot)(unsafe.Pointer(&labels[:n+1][n])); slot.key == &ownerKey {
			return slot.owner
		}
	}
	return 0
}

// own makes the set hold list, which must have spare capacity, and its owner.
func (set *labelSet) own(list []event.Label, owner uint64) unsafe.Pointer {
	slot := (*ownerSlot)(unsafe.Pointer(&list[:len(list)+1][len(list)]))
	slot.key, slot.owner = &ownerKey, owner
	set.list = list
	return unsafe.Pointer(set)
}

// newSet returns l alone as a set, in one allocation. A set is never part of its
// activity, since profiles and goroutines may keep it for long.
func newSet(l Labels) unsafe.Pointer {
	route := event.Label{Key: event.RouteLabel, Value: l.Route}
	switch {
	case l.ShowOwner: // and so need not be hidden too
		set := new(struct {
			labelSet
			room   [2]event.Label
			digits [8]byte // larger ids take an allocation of their own
		})
		digits := strconv.AppendUint(set.digits[:0], l.Owner, 10)
		set.room[0] = event.Label{Key: OwnerLabel, Value: unsafe.String(&digits[0], len(digits))}
		if set.list = set.room[:1:1]; l.Route != "" {
			set.room[1], set.list = route, set.room[:]
		}
		return unsafe.Pointer(set)
	case l.Route != "":
		set := new(struct {
			labelSet
			room [2]event.Label
		})
		set.room[0] = route
		return set.own(set.room[:1], l.Owner)
	}
	set := new(struct {
		labelSet
		room [1]event.Label
	})
	return set.own(set.room[:0], l.Owner)
}

// mergedSet returns l on top of other sets, each on top of the next.
func mergedSet(l Labels, others ...unsafe.Pointer) unsafe.Pointer {
	alone := newSet(l)
	list := slices.Clip(ProfileLabels(alone))
	for _, other := range others {
		for _, label := range ProfileLabels(other) {
			if label.Key != OwnerLabel && !slices.ContainsFunc(list, func(have event.Label) bool { return have.Key == label.Key }) {
				list = append(list, label)
			}
		}
	}
	if len(list) == len(ProfileLabels(alone)) {
		return alone
	}
	slices.SortFunc(list, func(a, b event.Label) int { return strings.Compare(a.Key, b.Key) })
	return new(labelSet).own(slices.Grow(list, 1), l.Owner)
}

// setIn returns the set that runtime/pprof keeps in ctx, or nil.
func setIn(ctx context.Context) unsafe.Pointer {
	value := ctx.Value(labelsInContext.key)
	return (*[2]unsafe.Pointer)(unsafe.Pointer(&value))[1]
}

// GoroutineOwner is [LabelOwner] for the calling goroutine.
func GoroutineOwner() uint64 { return LabelOwner(ProfileLabels(getGoroutineLabels())) }

// LabelScope is a context that can add pprof labels to itself and to the
// goroutine, and take them off the goroutine again.
type LabelScope struct {
	context.Context
	before, after unsafe.Pointer
}

// Push gives the calling goroutine and the scope l, on top of the labels of the
// context and then of the goroutine. A goroutine inherits labels from its creator
// and a context does not, so the host may have set some that only one of them knows.
func (s *LabelScope) Push(l Labels) {
	s.before = getGoroutineLabels()
	if inContext := setIn(s.Context); s.before == nil && inContext == nil {
		s.after = newSet(l)
	} else {
		s.after = mergedSet(l, inContext, s.before)
	}
	setGoroutineLabels(s.after)
}

// With returns a context that has l on top of the scope's labels. It changes no goroutine.
func (s *LabelScope) With(l Labels) context.Context {
	return &LabelScope{Context: s, after: mergedSet(l, s.after)}
}

// Value implements context.Context.
func (s *LabelScope) Value(key any) any {
	if s.after == nil || key != labelsInContext.key {
		return s.Context.Value(key)
	}
	value := labelsInContext.value
	(*[2]unsafe.Pointer)(unsafe.Pointer(&value))[1] = s.after // the same type, another pointer
	return value
}

// labelsInContext has the key under which runtime/pprof keeps labels in a
// context, and a value of the type that it keeps there.
var labelsInContext = func() *keySpy {
	spy := &keySpy{Context: context.Background()}
	labelled := pprof.WithLabels(spy, pprof.Labels())
	spy.value = labelled.Value(spy.key)
	return spy
}()

// Claim prepares for [LabelScope.RestoreIfOwner]. Call it on the goroutine that pushed.
func (s *LabelScope) Claim() {}

// Restore gives the calling goroutine the labels from before the push.
func (s *LabelScope) Restore() { setGoroutineLabels(s.before) }

// RestoreIfOwner is Restore for a caller that may be any goroutine. It leaves
// alone one whose labels have another owner.
func (s *LabelScope) RestoreIfOwner() {
	if GoroutineOwner() == LabelOwner(ProfileLabels(s.after)) {
		s.Restore()
	}
}
