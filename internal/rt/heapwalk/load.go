//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"fmt"
	"runtime/debug"
	"syscall"
	"unsafe"
)

const wordSize = 8

// load reads memory that is not ours. It may fault, so it runs only under [isolated].
//
//go:norace
//go:nocheckptr
func load(address uintptr) uintptr { return *(*uintptr)(unsafe.Add(nil, address)) }

//go:norace
//go:nocheckptr
func load32(address uintptr) uint32 { return *(*uint32)(unsafe.Add(nil, address)) }

//go:norace
//go:nocheckptr
func load16(address uintptr) uint16 { return *(*uint16)(unsafe.Add(nil, address)) }

//go:norace
//go:nocheckptr
func load8(address uintptr) uint8 { return *(*uint8)(unsafe.Add(nil, address)) }

// loadBit reads one bit of a bitmap.
func loadBit(bitmap, index uintptr) bool { return load8(bitmap+index/8)>>(index%8)&1 != 0 }

// extent is a range of addresses, without its end.
type extent struct{ start, end uintptr }

func (e extent) has(address uintptr) bool { return e.start <= address && address < e.end }

// holds reports whether size bytes from address all lie inside.
func (e extent) holds(address, size uintptr) bool { return e.has(address) && size <= e.end-address }

func (e extent) words() uintptr { return (e.end - e.start) / wordSize }

// isolated runs fn on a goroutine of its own, where a fault is a panic and a panic is an
// error. The walk cannot scan the stack that it runs on, and the caller's may hold something.
func isolated(fn func() error) error {
	done := make(chan error)
	go func() {
		var err error
		defer func() {
			if v := recover(); v != nil {
				err = fmt.Errorf("reading the runtime's memory failed: %v", v)
			}
			done <- err
		}()
		debug.SetPanicOnFault(true)
		err = fn()
	}()
	return <-done
}

// faulted runs fn, and reports whether it was ended by a bad address. Other panics go on.
func faulted(fn func()) (yes bool) {
	defer func() {
		v := recover()
		if _, yes = v.(interface{ Addr() uintptr }); !yes && v != nil {
			// The runtime gives no address for a fault in the first page.
			if yes = fmt.Sprint(v) == "runtime error: invalid memory address or nil pointer dereference"; !yes {
				panic(v)
			}
		}
	}()
	fn()
	return false
}

// peeker reads addresses that may well be wrong, by passing them through a pipe: the kernel
// answers with an error where a load would raise a signal, which a C library's handler might take.
type peeker struct{ fds [2]int }

func newPeeker() (*peeker, error) {
	p := new(peeker)
	if err := syscall.Pipe2(p.fds[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("the walk needs a pipe: %w", err)
	}
	return p, nil
}

// peek returns the word at an address, or 0 if there is none.
func (p *peeker) peek(address uintptr) (word uintptr) {
	if address%wordSize != 0 {
		return 0
	}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, uintptr(p.fds[1]), address, wordSize); errno != 0 {
		return 0
	}
	_, _, _ = syscall.RawSyscall(syscall.SYS_READ, uintptr(p.fds[0]), uintptr(unsafe.Pointer(&word)), wordSize) // it was just written
	return word
}

func (p *peeker) close() {
	_ = syscall.Close(p.fds[0])
	_ = syscall.Close(p.fds[1])
}
