// Package explain says why a request was slow.
//
// It reads a recording in passes, so that it never holds one whole:
//
//  1. The events say which requests there were, and which to explain (catalog.go).
//  2. The events of those requests become their timelines (timeline.go), and the
//     stretches of the execution trace that they lived through become a model of
//     what each goroutine did, and who woke it (model.go).
//  3. The events give names to the other requests that turned up as causes.
//
// Between the last two, a walk (walk.go) goes through a request's goroutine and
// replaces each wait by what its waker did meanwhile, and so on down, until it
// meets something that waits for nobody: a CPU, a timer, the network. The trace
// does not say which mutex a goroutine waits for, so locks take some inference
// (lock.go). Whatever rests on a guess is marked, and never yields a culprit.
//
// The results are plain data (result.go), with sentences for people (words.go)
// and a text form (text.go).
package explain
