package memory

import (
	"sync"
	"testing"
)

func TestAccountKeepsWithinItsOwnBoundAndItsBudget(t *testing.T) {
	parent := NewAccount(nil, 100)
	a, b := NewAccount(parent, 60), NewAccount(parent, 0)
	if !a.Reserve(60) || a.Reserve(1) || b.Reserve(41) || !b.Reserve(40) || parent.Held() != 100 {
		t.Fatalf("the accounts hold %d and %d of %d", a.Held(), b.Held(), parent.Held())
	}
	if a.Release(1000); a.Held() != 0 || parent.Held() != 40 {
		t.Errorf("releasing more than was held left %d, and %d in the budget", a.Held(), parent.Held())
	}
	b.Close()
	b.Close()
	if b.Release(10); b.Reserve(1) || parent.Held() != 0 {
		t.Errorf("a closed account granted memory, or left %d in the budget", parent.Held())
	}
}

func TestNilAccountGrantsEverything(t *testing.T) {
	var a *Account
	defer a.Close()
	if a.Release(1); !a.Reserve(1<<62) || a.Held() != 0 {
		t.Error("a nil account refused, or counted")
	}
}

// closingBudget makes room by closing the account that asks, as a store may.
type closingBudget struct {
	*Account
	asker *Account
}

func (b *closingBudget) Reserve(bytes int64) bool {
	b.asker.Close()
	return b.Account.Reserve(bytes)
}

func TestAccountClosedWhileItAsksKeepsNothing(t *testing.T) {
	budget := &closingBudget{Account: NewAccount(nil, 0)}
	budget.asker = NewAccount(budget, 0)
	if budget.asker.Reserve(10) || budget.Held() != 0 {
		t.Errorf("it was granted, or %d bytes stay charged", budget.Held())
	}
}

func TestAccountGrantsExactlyItsBoundToManyGoroutines(t *testing.T) {
	parent := NewAccount(nil, 0)
	a := NewAccount(parent, 1000)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 500 {
				a.Reserve(1)
			}
		})
	}
	if all.Wait(); a.Held() != 1000 || parent.Held() != 1000 {
		t.Errorf("it holds %d, and its budget %d", a.Held(), parent.Held())
	}
}

// exhaust takes all that reserve grants.
func exhaust(reserve func(int64) bool) (taken int64) {
	for reserve(4 << 10) {
		taken += 4 << 10
	}
	return taken
}

func TestFullLimitHasRoomForReads(t *testing.T) {
	for limit, want := range map[int64]Usage{
		256 << 20: {Used: 256 << 20, Limit: 256 << 20, Reading: 32 << 20},
		8 << 20:   {Used: 8 << 20, Limit: 8 << 20, Reading: 4 << 20, Beyond: 3 << 20},
	} {
		l := NewLimit(limit)
		exhaust(l.Take)
		if caches := exhaust(l.Caches().Reserve); caches != want.Reading/2 {
			t.Errorf("caches got %d of %d", caches, want.Reading)
		}
		if exhaust(l.Reads().Reserve); l.Usage() != want {
			t.Errorf("got %+v, want %+v", l.Usage(), want)
		}
	}
}

func TestReadsTakeNothingFromRecordings(t *testing.T) {
	l := NewLimit(64 << 20)
	if reads, recordings := exhaust(l.Reads().Reserve), exhaust(l.Take); reads != 36<<20 || recordings != 56<<20 {
		t.Errorf("reads got %d, and then recordings %d", reads, recordings)
	}
}

func TestBuffersTakeTheLastEighthAndAtMostHalf(t *testing.T) {
	l := NewLimit(64 << 20)
	buffers := exhaust(l.GrowBuffer)
	l.ReleaseBuffer(buffers)
	exhaust(l.Take)
	if last := exhaust(l.GrowBuffer); buffers != 32<<20 || last != 8<<20 {
		t.Errorf("buffers got %d of an empty limit, and %d of a full one", buffers, last)
	}
}
