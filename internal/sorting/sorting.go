// Package sorting sorts with little code.
//
// The compiler makes a copy of slices.SortFunc for each struct type, which adds about 20 KB to
// every host's binary. These functions share package sort's one copy. They are somewhat slower and
// allocate, so hot paths use package slices; as do slices of pointers, which share a copy anyway.
package sorting

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// Sort is slices.SortFunc.
func Sort[E any](s []E, compare func(a, b E) int) {
	sort.Slice(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
}

// Stable is slices.SortStableFunc.
func Stable[E any](s []E, compare func(a, b E) int) {
	sort.SliceStable(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
}

// Keys is slices.Sorted(maps.Keys(m)), for integer keys, of which each type would get its own copy.
func Keys[K cmp.Ordered, V any](m map[K]V) []K {
	keys := slices.Collect(maps.Keys(m))
	Sort(keys, cmp.Compare)
	return keys
}
