// Package blackbox keeps a process's last minute on disk, and finds out how earlier
// processes died.
//
// A run is the life of one process. It has a directory in the black box's folder, named
// as a capture is, since pids repeat:
//
//	lock             locked while the process lives, so a free lock means a death
//	run.json         the process and its machine; a directory without it is no run
//	000001.nettrace  the ring: files of up to ten seconds, appended to every 100 ms
//	crash.txt        zeros, which the runtime overwrites with the text of a crash
//	output.json      where that text goes instead, if it does
//	death.json       the verdict, written by the first process that finds the death
//	handed           made once a capture handler has had the death
//	closed           made by a Close during a panic, which may yet be recovered
//
// Nothing is synced, since the kernel keeps what a killed process wrote. A request that
// crashes its process rarely lasts until the next write, so requests also note themselves
// in a table in shared memory (table.go).
//
// A [Box] writes its own run (recorder.go, ring.go) and looks after the dead ones (box.go,
// keep.go). No goroutine of the host's ever waits for the disk, but for a bounded time in
// [Box.Start] and [Box.Close]. [Runs] reads a folder and changes nothing (run.go, chain.go,
// examine.go). Package death draws the conclusions.
package blackbox
