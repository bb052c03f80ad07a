package rt

import (
	"context"
	"reflect"
	"unsafe"
)

// CancelKey is the key with which package context asks for the nearest cancellable context.
var CancelKey = func() any {
	spy := &endedSpy{keySpy{Context: context.Background()}}
	_ = context.Cause(spy)
	if spy.key == nil {
		return new(int) // which nobody asks for
	}
	return spy.key
}()

// keySpy is a context that remembers the key that it was last asked for.
type keySpy struct {
	context.Context
	key, value any //nolint:unused // a portable build reads only the key
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

type endedSpy struct{ keySpy }

func (*endedSpy) Err() error { return context.Canceled }

// ContextID tells a cancellable context from all others. It keeps nothing alive, so it has two
// addresses: one alone may be used again.
type ContextID struct{ Self, Parent uintptr }

// ContextLink is a context that can be cancelled, as WithCancel and WithDeadline make.
// Ask what it was found through for its deadline, since the link gives its parent's.
type ContextLink struct {
	context.Context
	Parent context.Context
	ID     ContextID
}

// NearestLink returns the link whose end is that of ctx. There is none if ctx never ends,
// if it ends in a way of its own, or if this release of Go lays links out in another way.
func NearestLink(ctx context.Context) (ContextLink, bool) {
	link, ok := ctx.Value(CancelKey).(context.Context)
	if !ok || link.Done() != ctx.Done() {
		return ContextLink{}, false
	}
	v := reflect.Indirect(reflect.ValueOf(link))
	if v.Kind() != reflect.Struct || v.NumField() == 0 || !v.Field(0).CanInterface() {
		return ContextLink{}, false
	}
	parent, ok := reflect.TypeAssert[context.Context](v.Field(0))
	return ContextLink{link, parent, ContextID{dataWord(link), dataWord(parent)}}, ok
}

func dataWord(ctx context.Context) uintptr { return (*[2]uintptr)(unsafe.Pointer(&ctx))[1] }

// ContextStep is what package context is doing to a link.
type ContextStep uint8

// The steps.
const (
	NoStep ContextStep = iota
	Making
	Canceling // by its cancel function or its timer, and not because its parent ended
)

// ContextStack holds return addresses, leaf first, from inside package context to its caller.
// Those that are not used are 0.
type ContextStack [7]uintptr

// ContextCall describes a call that package context makes to the parent of a link.
type ContextCall struct {
	Step  ContextStep
	ID    ContextID // whose Parent is known only for Making
	Stack ContextStack
}
