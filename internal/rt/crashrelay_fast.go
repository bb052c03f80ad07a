//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

const (
	// Each time that the text before the stacks reaches valueRoom, all but valueStart is dropped.
	valueStart, valueRoom = 32 << 10, 512 << 10
	stackRoom             = 256 << 10
	// stackHeader is what the runtime prints, by itself, to begin a goroutine's stack.
	stackHeader = "goroutine "

	sigBlock, setPipeSize = 0, 1031 // SIG_BLOCK and F_SETPIPE_SZ, which package syscall lacks
)

// crashRelay copies a crash's text from a pipe to a file, and bounds it. The runtime would write any
// amount: a panic's value may have any length, and a fatal error prints every goroutine.
//
// No goroutine runs during a crash, but one that the runtime takes to be in a system call is not
// stopped. So the relay stays in that state, where it may neither allocate nor grow its stack.
//
// The process exits right after its last write. The pipe therefore holds one write at a time, and splice
// frees it only once that is in the file. So only the last write, a newline, can be lost.
type crashRelay struct {
	from, to int // the pipe's end for reading, and the file
	output   int // its end for writing, which is the runtime's
	at       int64
	buffer   [len(stackHeader)]byte
}

// boundCrashOutput takes over a file's descriptor, and returns one that leads to that file through a
// relay, which ends when it is closed. Where no relay works, it returns the file's own.
func boundCrashOutput(file int) (output int) {
	// The race detector must not be entered without a P. And before it dumps core for a signal,
	// the runtime waits ten seconds for a thread that blocks signals.
	if Race || os.Getenv("GOTRACEBACK") == "crash" {
		return file
	}
	var ends [2]int
	if syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_DIRECT|syscall.O_NONBLOCK) != nil {
		return file
	}
	r := &crashRelay{from: ends[0], output: ends[1], to: file}
	if !r.probe() {
		_, _ = syscall.Close(r.from), syscall.Close(r.output)
		return file
	}
	started := make(chan struct{})
	go func() {
		runtime.LockOSThread() // for good, so that the thread and its mask end with the goroutine
		// A crash that a signal began on this thread would wait for itself. The three that stay
		// open are how the C library and Go make a system call on all threads.
		blocked := ^uint64(0b111 << 31)
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, sigBlock, uintptr(unsafe.Pointer(&blocked)), 0, unsafe.Sizeof(blocked), 0, 0) // only a wrong argument fails
		close(started)
		r.run()
		_, _ = syscall.Close(r.from), syscall.Close(r.to)
	}()
	<-started
	return r.output
}

// probe sets the pipe up, and reports whether it and the file behave as the relay needs.
func (r *crashRelay) probe() bool {
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(r.output), setPipeSize, 1) // the writes show whether it took
	zero := []byte{0}
	_, first := syscall.Write(r.output, zero)
	_, second := syscall.Write(r.output, zero)
	moved, _ := syscall.Splice(r.from, nil, r.to, new(int64), 2, 0)
	return first == nil && second == syscall.EAGAIN && moved == 1 && syscall.SetNonblock(r.from, false) == nil && syscall.SetNonblock(r.output, false) == nil
}

//go:nosplit
//go:norace
func (r *crashRelay) run() {
	const most = 1 << 20
	from, to, buffer := uintptr(r.from), uintptr(r.to), uintptr(unsafe.Pointer(&r.buffer))
	stacks := int64(-1) // where they begin
	entersyscallblock()
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_SPLICE, from, 0, to, uintptr(unsafe.Pointer(&r.at)), most, 0)
		if errno != 0 && errno != syscall.EINTR { // a full disk must not hold the crash up
			n, _, errno = syscall.RawSyscall6(syscall.SYS_READ, from, buffer, uintptr(len(r.buffer)), 0, 0, 0)
		}
		if n == 0 || errno == syscall.EBADF {
			break
		}
		switch {
		case stacks >= 0 && r.at-stacks > stackRoom:
			// Further writes fail, since this end cannot be written.
			_, _, _ = syscall.RawSyscall6(syscall.SYS_DUP3, from, uintptr(r.output), syscall.O_CLOEXEC, 0, 0, 0)
		case stacks >= 0:
		case n == uintptr(len(stackHeader)):
			_, _, _ = syscall.RawSyscall6(syscall.SYS_PREAD64, to, buffer, n, uintptr(r.at)-n, 0, 0)
			if r.hasHeader() {
				stacks = r.at
			}
		case r.at > valueRoom:
			r.at = valueStart
			_, _, _ = syscall.RawSyscall6(syscall.SYS_FTRUNCATE, to, valueStart, 0, 0, 0, 0)
		}
	}
	exitsyscall()
}

//go:nosplit
//go:norace
func (r *crashRelay) hasHeader() bool {
	for i := range len(stackHeader) {
		if r.buffer[i] != stackHeader[i] {
			return false
		}
	}
	return true
}
