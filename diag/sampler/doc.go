// Package sampler is the go.cpu provider: it finds out where the process spends
// its CPU time, and writes each stack as an event. Programs use it through
// package diag, and have nothing to call here.
//
// An engine takes the samples. Each runs once for the whole process, at the
// highest rate that its sessions ask for, and a feed thins its samples for the
// slower ones. Every sample carries a weight, the CPU time that it stands for, so
// a profile's total is true whatever rate was achieved.
//
//	signal  A real-time thread sends SIGPROF to the threads that run, and the
//	        runtime's profiler unwinds and labels them. The default on Linux.
//	perf    The kernel samples, through perf_event_open. It leaves the runtime's
//	        profiler to the host, and has no labels.
//	pprof   runtime/pprof, a second at a time, at 100 Hz. It works everywhere.
//	        It knows only roughly when a sample was taken, so samples may keep an
//	        activity's id for a second after its end.
//
// The runtime has one CPU profiler, and the host may want it at any moment. The
// engines that use it hold it only while a session listens, and give it up when
// the host calls pprof.StopCPUProfile. Their sessions then move to another engine.
//
// Lock order: process, then a feed or the sampling thread's lock.
package sampler
