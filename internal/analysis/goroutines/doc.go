// Package goroutines says which goroutines leak, and which are stuck.
//
// It has two kinds of evidence, and works with either alone. Counts of goroutines by
// stack (counts.go) are cheap at any size, and show growth and routes. The execution
// trace (histories.go) tells one goroutine from another, and so shows who started each,
// and that one has not moved. Both are added up in groups (group.go), which judge.go
// turns into a [Report].
//
// A healthy wait looks just like a leaked one. So a long wait alone means nothing here:
// a group is suspect by its growth, by its kind of wait, or by a request behind it.
package goroutines
