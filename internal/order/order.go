// Package order sorts slices without growing the host's binary.
//
// slices.SortFunc and its kin compile to a whole copy of the algorithm for each
// shape of element, which adds up. These share the one copy in package sort,
// and pay with a few allocations and a slower swap. So they are for everything but
// hot paths and plain strings, whose copy net/http brings anyway.
package order

import (
	"iter"
	"slices"
	"sort"
)

// Sort is slices.SortFunc.
func Sort[E any](s []E, compare func(a, b E) int) {
	if len(s) > 1 {
		sort.Slice(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
	}
}

// Stable is slices.SortStableFunc.
func Stable[E any](s []E, compare func(a, b E) int) {
	if len(s) > 1 {
		sort.SliceStable(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
	}
}

// Sorted is slices.SortedFunc.
func Sorted[E any](seq iter.Seq[E], compare func(a, b E) int) []E {
	s := slices.Collect(seq)
	Sort(s, compare)
	return s
}
