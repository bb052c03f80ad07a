// Package model reads a recording into the one picture of a process that every answer is
// made from: its work and calls, its goroutines and what they waited for, its samples,
// counters and logs. It measures and does not judge, and it has no sentences.
//
// [Build] reads in passes, so that it never holds a recording whole:
//
//  1. The first pass counts the requests and chooses which to explain (catalog.go). It also
//     adds up counters, samples and counts of goroutines.
//  2. The second gathers the chosen requests' calls (calls.go), and parses the execution trace,
//     once. That gives the histories of the goroutines while those requests lasted (trace.go),
//     and how long each goroutine has waited at the end (census.go). The same parse finds the work
//     that nobody declared (stops.go), whose slowest passes are then chosen too (inferred.go).
//  3. If a request waited for a pool or a statement, a third finds the connections and
//     transactions that were held meanwhile (holds.go).
//
// [Model.ReadDetails] makes a last pass for what only an answer's text needs (timeline.go).
//
// Each chosen request gets a [Delay]. A walk (walk.go) goes through its goroutine's history.
// It replaces every wait by what its waker did meanwhile, and so on down, until it meets
// something that waits for nobody: a CPU, a timer, another system (classify.go). The trace does
// not say which mutex a goroutine waits for, so locks take some inference (lock.go). The time is
// added up by the place where the request's own goroutine was (ledger.go), into a [Wait] for each.
//
// All that grows with the recording is charged to the memory limit first (room.go). What found
// no room is left out, and [Limits] says so.
package model
