// Package lockflow reads a Go program's machine code to tell which locks a function holds at an
// instruction, and where their addresses are to be found in its frame. Go records no owner of a
// mutex, so this is how a holder is known afterwards.
//
// A function is worked through in three steps:
//
//  1. amd64.go or arm64.go decodes it into a few kinds of instruction, and blocks.go links those.
//  2. values.go follows what each register and stack slot holds, as a [Value] such as "the word
//     at 8 past the first argument, plus 16". That gives each call of Lock or Unlock its lock.
//  3. locks.go follows every path, and counts each lock up and down. Calls within one package
//     count too, so that a helper may lock for its caller.
//
// [Analyzer.Resolve] then turns a Value into an address, given a goroutine's frames.
//
// loops.go uses the decoders for another question: whether a loop does anything at all.
//
// The package touches no memory itself, and code that it misreads costs a holder: a wrong Value
// resolves to an address that nobody waits for.
package lockflow
