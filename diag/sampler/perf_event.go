//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

const (
	// kernelFrame stands for time that an unprivileged process may count but not see.
	kernelFrame = "[kernel]"

	// Rings are locked memory, of which a user usually gets 8 MiB. They are sized so
	// that the present threads share half of that.
	perfMemory  = 4 << 20
	perfMaxRing = 256 << 10
	perfMinRing = 8 << 10

	// perfMaxCopying bounds the threads whose samples copy the stack. Each has the largest ring.
	perfMaxCopying = 64
	// topBytes is the stack that every sample copies: enough for a leaf with no frame.
	topBytes = 16

	perfMaxThreads = 4096
	arm64LinkReg   = 30
)

// perfConfig is how events are opened.
type perfConfig struct {
	period     time.Duration
	userOnly   bool // the kernel drops the ticks that fall inside it
	maxFrames  int
	maxThreads int
	maxRing    int // bytes
	threads    int // how many the process has
}

// probePerf finds out the most that this process may ask for.
func probePerf(period time.Duration) (perfConfig, error) {
	c := perfConfig{period: period, maxThreads: perfMaxThreads, maxRing: perfMaxRing}
	// Two frames are kept for the leaf's caller and the mark of a cut.
	c.maxFrames = min(readSysctl("perf_event_max_stack", unix.PERF_MAX_STACK_DEPTH), pipe.MaxFrames-2)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		c.maxThreads = int(min(limit.Cur/4, perfMaxThreads))
	}
	if err := ifSafe(perfEventOpen, func() {}); err != nil {
		return c, err
	}
	fd, err := c.openFD(0, 0, 0)
	if errors.Is(err, os.ErrPermission) {
		c.userOnly = true
		fd, err = c.openFD(0, 0, 0)
	}
	if err != nil {
		return c, explainPerfError(err, readSysctl("perf_event_paranoid", 2))
	}
	return c, unix.Close(fd)
}

func readSysctl(name string, fallback int) int {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return n
	}
	return fallback
}

// explainPerfError adds what would help to an error of perf_event_open.
func explainPerfError(err error, paranoid int) error {
	var remedy string
	switch {
	case errors.Is(err, os.ErrPermission) && paranoid > 2:
		remedy = fmt.Sprintf("kernel.perf_event_paranoid is %d, so set it to 2 or give the process CAP_PERFMON", paranoid)
	case errors.Is(err, os.ErrPermission):
		remedy = "a seccomp or security profile forbids it, as containers' defaults do, so allow that call or add CAP_PERFMON"
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		remedy = "each thread takes a descriptor, so raise RLIMIT_NOFILE"
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODEV):
		remedy = "this kernel or sandbox has no perf events, so run on a Linux that has"
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.E2BIG):
		remedy = "it needs Linux 4.8 or later"
	default:
		return fmt.Errorf("perf_event_open failed: %w", err)
	}
	return fmt.Errorf("perf_event_open failed (%w): %s", err, remedy)
}

// openFD asks for the samples that perfSample.parse reads. Thread 0 is the caller's.
func (c *perfConfig) openFD(tid, wakeAtBytes, stackBytes int) (fd int, err error) {
	attr := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_TASK_CLOCK,
		Sample: uint64(c.period),
		Sample_type: unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_READ | unix.PERF_SAMPLE_CALLCHAIN |
			unix.PERF_SAMPLE_STACK_USER,
		Bits: unix.PerfBitExcludeHv | unix.PerfBitExcludeCallchainKernel | unix.PerfBitTask |
			unix.PerfBitWatermark | unix.PerfBitUseClockID,
		Wakeup:            uint32(wakeAtBytes),
		Clockid:           unix.CLOCK_MONOTONIC,
		Sample_stack_user: uint32(max(topBytes, stackBytes)),
		Sample_max_stack:  uint16(c.maxFrames),
	}
	attr.Size = uint32(unsafe.Sizeof(attr))
	if c.userOnly {
		attr.Bits |= unix.PerfBitExcludeKernel
	}
	if runtime.GOARCH == "arm64" {
		attr.Sample_type ^= unix.PERF_SAMPLE_STACK_USER | unix.PERF_SAMPLE_REGS_USER
		attr.Sample_regs_user = 1 << arm64LinkReg
	}
	notMade := ifSafe(perfEventOpen, func() { fd, err = unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC) })
	return fd, cmp.Or(notMade, err)
}

// perfEvent is a thread's sampling clock and the ring that it writes to.
type perfEvent struct {
	fd         int
	mapped     []byte
	ring       perfRing
	stackBytes int // what each sample copies of the stack; 0 for only topBytes
}

// stackCopySize is less at high rates, so that a ring still holds many milliseconds of samples.
func stackCopySize(period time.Duration) int {
	if period < 500*time.Microsecond {
		return 2 << 10
	}
	return 8 << 10
}

// open takes a smaller ring where the usual one may not be locked.
func (c *perfConfig) open(tid, stackBytes int) (*perfEvent, error) {
	page := os.Getpagesize()
	smallest := max(perfMinRing, page, 8*stackBytes)
	share := max(min(perfMemory/max(c.threads, 1), c.maxRing), smallest)
	if stackBytes > 0 {
		share = perfMaxRing
	}
	for size := 1 << (bits.Len(uint(share)) - 1); ; size = max(size/4, smallest) {
		fd, err := c.openFD(tid, size/4, stackBytes)
		if err != nil {
			return nil, explainPerfError(err, 0)
		}
		mapped, err := unix.Mmap(fd, 0, page+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err == nil {
			control := (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapped[0]))
			ring := perfRing{head: &control.Data_head, tail: &control.Data_tail, data: mapped[page:], largest: perfLargestRecord + uint64(stackBytes)}
			return &perfEvent{fd, mapped, ring, stackBytes}, nil
		}
		_ = unix.Close(fd)
		if size == smallest {
			return nil, fmt.Errorf("no memory could be locked for a perf ring (%w): raise RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb", err)
		}
	}
}

// clock returns the CPU time that the thread has used since the event was opened.
func (p *perfEvent) clock() (time.Duration, error) {
	var count [8]byte
	_, err := unix.Read(p.fd, count[:])
	return time.Duration(binary.NativeEndian.Uint64(count[:])), err
}

func (p *perfEvent) setPeriod(period time.Duration) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(p.fd), unix.PERF_EVENT_IOC_PERIOD, uintptr(unsafe.Pointer(&period)))
	if errno != 0 {
		return errno
	}
	return nil
}

func (p *perfEvent) close() {
	_ = unix.Munmap(p.mapped) // neither can fail on what open made
	_ = unix.Close(p.fd)
}
