package order

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAgreesWithSlices(t *testing.T) {
	type item struct{ key, place int }
	byKey := func(a, b item) int { return cmp.Compare(a.key, b.key) }
	byBoth := func(a, b item) int { return cmp.Or(byKey(a, b), cmp.Compare(a.place, b.place)) }
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 100 {
		items := make([]item, n)
		for i := range items {
			items[i] = item{random.IntN(5), i}
		}
		want := slices.SortedStableFunc(slices.Values(items), byKey)
		if got := Sorted(slices.Values(items), byBoth); !slices.Equal(got, want) {
			t.Fatalf("Sorted gives %v, want %v", got, want)
		}
		if Stable(items, byKey); !slices.Equal(items, want) {
			t.Fatalf("Stable gives %v, want %v", items, want)
		}
	}
}
