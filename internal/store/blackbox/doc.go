// Package blackbox keeps a process's last minute on disk, and finds out how earlier
// processes died.
//
// A run is the life of one process. It has a directory in the black box's folder, named
// as a capture is, since pids repeat:
//
//	lock             locked while the process lives, so a free lock means a death
//	run.json         the process and its machine; a directory without it is no run
//	000001.nettrace  the ring: files of up to ten seconds, appended to every 100 ms
//	crash.txt        zeros, which a crash overwrites with its text, less all that may be a secret;
//	                 whoever finds the death puts back what is none (crashtext.go)
//	pad              random bytes that open the table's seal, which has the start of that text
//	errors           the latest errors, each written as it is logged (lastlines.go)
//	output.json      where that text goes instead, if it does
//	death.json       the verdict, written by the first process that finds the death
//	handed           made once a capture handler has had the death
//	closed           made by a Close beside a panic, which may yet be recovered
//	unsure           made with it, if Close could not tell whether there was a panic
//
// Nothing is synced, since the kernel keeps what a killed process wrote. A request that
// crashes its process rarely lasts until the next write, so requests and log lines also
// note themselves in a table in shared memory (table.go).
//
// A [Box] writes its own run (recorder.go, ring.go) and looks after the dead ones (box.go,
// keep.go). No goroutine of the host's ever waits for the disk, but for a bounded time in
// [Box.Start], in [Box.Close] and when it logs an error. [Runs] reads a folder and changes nothing
// (run.go, chain.go, examine.go). Package death draws the conclusions.
package blackbox
