// Package explain says why a request was slow, in the terms of the user's own code.
//
// It reads a recording in passes, so that it never holds one whole:
//
//  1. The catalog (catalog.go) counts the requests, and chooses which to explain (ranking.go).
//  2. The study (study.go) gathers their calls and samples (history.go). From the stretches
//     of the execution trace that they lived through, it builds a model of what each
//     goroutine did and who woke it (model.go).
//  3. If any of them waited for a pool or a statement, a pass finds the connections and
//     transactions that were held meanwhile (holds.go).
//  4. A pass names the other requests that turned up as causes.
//  5. The explanations that the answer shows get their timelines (timeline.go).
//
// After the second pass, a walk (walk.go) goes through each request's goroutine. It replaces
// every wait by what its waker did meanwhile, and so on down, until it meets something that
// waits for nobody: a CPU, a timer, another system (classify.go). The trace does not say which
// mutex a goroutine waits for, so locks take some inference (lock.go). The walk's time is
// added up by site (ledger.go).
//
// These terms recur:
//
//   - A site is a place where a request's own goroutine spent time.
//   - A finding is the time at one site, and the chain of goroutines behind it (finding.go).
//   - A step is what one goroutine of that chain did. It is proven if the trace shows that it
//     delayed the step before, and otherwise a guess. A guess never yields a culprit.
//   - A rule recognizes one kind of cause in a finding, such as an N+1 query (rules.go).
//
// The results are plain data (result.go), with sentences for people (sentences.go, phrases.go).
// A report groups them by cause and judges which were slow (group.go), also across several
// services (across.go). All that grows with the recording is charged first (room.go).
package explain
