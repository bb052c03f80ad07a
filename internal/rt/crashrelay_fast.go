//go:build linux && !go1.28 && !diag_portable

package rt

import (
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/secret"
)

const (
	// Each time that the text before the stacks reaches valueRoom, all that the seal lacks is dropped.
	valueRoom, stackRoom = 512 << 10, 256 << 10
	lineRoom             = 8 << 10

	sigSetMask, setPipeSize = 2, 1031 // SIG_SETMASK and F_SETPIPE_SZ, which package syscall lacks
)

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// crashRelay takes a crash's text from a pipe to a file, bounded and without its secrets. The runtime
// would write any amount: a panic's value may have any length, and a fatal error prints every goroutine.
//
// No goroutine runs during a crash, but one that the runtime takes to be in a system call is not
// stopped. So the relay stays in that state, where it may not allocate, write a pointer or grow its
// stack. That rules out [secret.Text]. The file gets the outline of a panic's value and no labels,
// and the start of the text as it was goes into a seal, for whoever finds the death.
//
// The process exits right after its last write. The pipe therefore holds one write at a time, and the
// relay frees it only once that is in the file. So only the last write, a newline, can be lost.
type crashRelay struct {
	from, output int    // the pipe's ends; the one for writing is the runtime's
	copies       [2]int // a pipe through which to read the first and leave it full
	file         int
	seal         *CrashSeal
	packet       []byte
	usualMask    signalMask // of its thread

	line, out  [lineRoom]byte // the line so far, and what the file gets of it
	length     int            // of the line
	at, shown  int            // where it begins in the file, and how much has been written there
	stacks     int            // where they begin in the file, or -1
	sealIsFull bool
	inValue    bool // the line before was part of a panic's value
	inThreads  bool // all goroutines have been printed, and each thread's turn has come

	before, after secret.Outline // the line
}

// relayCrashOutput takes over a file's descriptor, and returns one that leads to that file through a
// relay, which ends when it is closed. Where no relay works, it returns the file's own.
func relayCrashOutput(file int, seal *CrashSeal) (output int) {
	if Race && isCovered() { // the counters would enter the race detector, which needs a P
		return file
	}
	var ends [2]int
	if syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_DIRECT|syscall.O_NONBLOCK) != nil {
		return file
	}
	r := &crashRelay{from: ends[0], output: ends[1], copies: [2]int{-1, -1}, file: file, seal: seal, packet: make([]byte, os.Getpagesize()), stacks: -1}
	if !r.probe() {
		closeAll(r.from, r.output, r.copies[0], r.copies[1])
		return file
	}
	started := make(chan bool)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		// A crash that a signal began on this thread would wait for itself.
		blocked := allSignals
		if !setSignalMask(&blocked, &r.usualMask) {
			closeAll(r.from, r.output, r.copies[0], r.copies[1])
			started <- false
			return
		}
		started <- true
		r.runWithStack()
		closeAll(r.from, r.file, r.copies[0], r.copies[1])
	}()
	if !<-started {
		return file
	}
	// A crash would stop the relay if it came before the system call, and then wait for it for ever.
	for {
		if _, err := syscall.Read(r.copies[0], make([]byte, 1)); err != syscall.EINTR { //nolint:errorlint // it is an Errno
			return r.output
		}
	}
}

func isCovered() bool {
	info, ok := debug.ReadBuildInfo()
	return !ok || slices.Contains(info.Settings, debug.BuildSetting{Key: "-cover", Value: "true"})
}

// signalMask is the kernel's set of signals, on every processor but MIPS.
type signalMask uint64

// allSignals leaves out the three by which the C library and Go make a system call on all threads.
const allSignals = ^signalMask(0b111 << 31)

//go:nosplit
//go:norace
func setSignalMask(mask, old *signalMask) (ok bool) {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, sigSetMask, uintptr(unsafe.Pointer(mask)), uintptr(unsafe.Pointer(old)), unsafe.Sizeof(*mask), 0, 0)
	return errno == 0
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = syscall.Close(fd) // nothing waits to be written
	}
}

// probe sets the pipes up, and reports whether they behave as the relay needs.
func (r *crashRelay) probe() bool {
	if syscall.Pipe2(r.copies[:], syscall.O_CLOEXEC) != nil {
		return false
	}
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(r.output), setPipeSize, 1) // the writes show whether it took
	zero := []byte{0}
	_, first := syscall.Write(r.output, zero)
	copied, _ := syscall.Tee(r.from, r.copies[1], len(r.packet), 0) // on 32 bits, the upper half is noise
	_, second := syscall.Write(r.output, zero)
	return first == nil && int32(copied) == 1 && second == syscall.EAGAIN && r.read(r.copies[0]) == 1 && r.read(r.from) == 1 &&
		syscall.SetNonblock(r.from, false) == nil && syscall.SetNonblock(r.output, false) == nil
}

// The linker allows a chain of nosplit calls 800 bytes, which a build for a debugger would pass.
// It does not follow these, and [crashRelay.runWithStack] makes the room for them.
var (
	takePacket  = (*crashRelay).take
	outlineLine = (*secret.Outline).Line
)

// runWithStack leaves run over 6 KiB of stack: sizes are powers of two, and one that is a quarter full is not shrunk.
//
//go:noinline
func (r *crashRelay) runWithStack() {
	var ballast [9 << 10]byte
	r.run()
	runtime.KeepAlive(&ballast)
}

//go:nosplit
//go:norace
func (r *crashRelay) run() {
	entersyscallblock()
	_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, uintptr(r.copies[1]), uintptr(unsafe.Pointer(&r.out)), 1, 0, 0, 0) // an empty pipe takes a byte
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_TEE, uintptr(r.from), uintptr(r.copies[1]), uintptr(len(r.packet)), 0, 0, 0)
		if errno == syscall.EINTR {
			continue
		}
		if errno == 0 && n > 0 {
			takePacket(r, r.read(r.copies[0]))
		}
		if r.read(r.from) == 0 { // also after an error, which must not hold the crash up
			break
		}
	}
	setSignalMask(&r.usualMask, nil) // before it dumps core, the runtime waits for every thread to take a SIGQUIT
	exitsyscall()
}

// read fills the packet, and returns its length, or 0 if there will be no more.
//
//go:nosplit
//go:norace
func (r *crashRelay) read(fd int) int {
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&r.packet[0])), uintptr(len(r.packet)), 0, 0, 0)
		if errno != syscall.EINTR {
			return max(int(n), 0)
		}
	}
}

// take deals with the first n bytes of the packet.
//
//go:nosplit
//go:norace
func (r *crashRelay) take(n int) {
	grown := false
	for _, c := range r.packet[:n] {
		if c != '\n' && r.length == lineRoom-1 {
			continue
		}
		if !r.sealIsFull {
			r.seal.text[r.seal.length] ^= c
			r.seal.length++
		}
		if grown = c != '\n'; grown {
			r.line[r.length] = c
			r.length++
		} else {
			r.writeLine(true)
			r.bound()
		}
	}
	if grown {
		r.writeLine(false)
	}
}

// writeLine writes the line over what the file had of it so far.
//
//go:nosplit
//go:norace
func (r *crashRelay) writeLine(isWhole bool) {
	line, out := r.line[:r.length], r.out[:lineRoom-1]
	inValue := secret.HasPrefix(line, "panic: ") || r.inValue && secret.HasPrefix(line, "\t")
	if r.after = r.before; !r.inValue {
		r.after = secret.Outline{}
	}
	n := 0
	switch {
	case inValue:
		n = outlineLine(&r.after, out, line)
	case secret.HasPrefix(line, "goroutine "):
		if r.stacks < 0 {
			r.stacks = r.at
		}
		for ; n < len(line) && line[n] != '{'; n++ { // up to its labels
			out[n] = line[n]
		}
	default:
		r.inThreads = r.inThreads || secret.HasPrefix(line, "-----")
		n = secret.Put(out, 0, line)
	}
	if isWhole && (n > 0 || !inValue) {
		r.out[n] = '\n'
		n++
	}
	for i := n; i < r.shown; i++ {
		r.out[i] = 0
	}
	r.shown = max(r.shown, n)
	// A full disk must not hold the crash up. The arguments of pwrite differ between processors.
	_, _, _ = syscall.RawSyscall6(syscall.SYS_LSEEK, uintptr(r.file), uintptr(r.at), io.SeekStart, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, uintptr(r.file), uintptr(unsafe.Pointer(&r.out)), uintptr(r.shown), 0, 0, 0)
	if !r.sealIsFull {
		r.seal.rest = uint32(r.at + n)
	}
	if isWhole {
		r.at, r.length, r.shown, r.inValue, r.before = r.at+n, 0, 0, inValue, r.after
	}
}

// bound keeps the seal and the file within their room, between two lines.
//
//go:nosplit
//go:norace
func (r *crashRelay) bound() {
	r.sealIsFull = int(r.seal.length)+lineRoom > len(r.seal.text)
	switch {
	case r.inThreads, r.stacks >= 0 && r.at-r.stacks > stackRoom:
		// Further writes fail, since this end cannot be written, and the relay ends.
		_, _, _ = syscall.RawSyscall6(syscall.SYS_DUP3, uintptr(r.from), uintptr(r.output), syscall.O_CLOEXEC, 0, 0, 0)
	case r.stacks < 0 && r.at > valueRoom:
		r.at = int(r.seal.rest)
		_, _, _ = syscall.RawSyscall6(syscall.SYS_FTRUNCATE, uintptr(r.file), uintptr(r.at), 0, 0, 0, 0)
	}
}
