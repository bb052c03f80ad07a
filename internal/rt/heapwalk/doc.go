// Package heapwalk finds what keeps this process's heap alive, by following pointers
// from the roots as the garbage collector does, while the program runs.
//
// The result is a tree of [Node]. A node stands for all objects that were first reached
// by one path of types and fields, so a million sessions in a map are one node.
//
// # Why it is safe
//
// The walk stops nothing and takes none of the runtime's locks, so any word that it reads
// may be stale, half written or freed. These rules make that harmless:
//
//   - It only reads, and only through the functions in load.go. An address is a uintptr and
//     never becomes a pointer that the collector or package reflect could see.
//   - Each loop over the runtime's memory has a bound that does not come from that memory alone.
//   - A fault is recovered, and costs the rest of one object. An address that is likely to be
//     wrong is read through the kernel, which cannot fault.
//   - Which words are pointers comes from the allocator's own records. A type that is
//     inferred from a field or an interface is only a label, and is checked against those.
//   - [Open] tests what layout.go assumes on objects of its own, and refuses if it does not hold.
//
// Three shortcuts must stay unused. debug.WriteHeapDump stops the world for seconds and can
// kill the process. runtime.findObject throws on a span that has just been freed. A forked
// child ends up with a copy of most of the heap once the parent collects.
//
// # Waits
//
// [WaitReader] uses the same tables and rules to tell what goroutines wait for, and who holds it.
// Its files begin with "wait", and waitprobe.go has what it assumes besides.
//
// A goroutine is named as a lock's holder for certain only if every path to where it
// stands has locked that very address, it has yet to unlock it, and the lock's own
// count agrees. Any other holder is a guess.
//
// # Where to read
//
// layout.go and probe.go hold the assumptions and their tests. objects.go reads the
// allocator's tables and types.go the compiler's. roots.go starts the walk, walk.go runs it
// in the order of order.go, and paths.go and guess.go decide which node an object belongs to. reach.go
// uses the same walk to find the goroutines that nothing can wake.
package heapwalk
