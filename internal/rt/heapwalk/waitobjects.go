//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"errors"
	"iter"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
)

// maxWaitCases is how many channels of one select are listed.
const maxWaitCases = 64

// objectsOf yields the address of each object that a waiter waits for, and how it does.
func (r *WaitReader) objectsOf(w *waiter) iter.Seq2[uintptr, event.WaitKind] {
	return func(yield func(uintptr, event.WaitKind) bool) {
		switch {
		case w.moved || w.object == 0: // one that has moved may have no place
		case w.place.stack.kind != event.WaitSelect:
			yield(w.object, w.place.stack.kind)
		default:
			for sudog := range r.waits(w.g) {
				channel, side := load(sudog+r.SudogChan), event.WaitSend
				if !r.find(channel).extent().holds(channel, r.chanType.size) {
					return
				}
				// Goroutines wait at only one end of a channel at a time.
				if load(channel+r.chanSenders) == 0 {
					side = event.WaitReceive
				}
				if !yield(channel, side) {
					return
				}
			}
		}
	}
}

// quietOf returns [event.WaitObject.Quiet].
func (r *WaitReader) quietOf(address uintptr, s *waitStack) time.Duration {
	served := r.served[address+s.offset]
	if s.object == event.ObjectRWMutex {
		served = max(r.served[address+r.mutexSemaphore], r.served[address+r.writerSemaphore], r.served[address+r.readerSemaphore])
	}
	const lockedBit = 1 // of a Mutex's first word
	if s.kind.IsLock() && load32(address)&lockedBit == 0 {
		return 0
	}
	return time.Duration(r.lookedAt - max(served, r.firstLookAt))
}

// readObject reads the sizes of an object that is waited for at a stack.
func (r *WaitReader) readObject(address uintptr, s *waitStack) event.WaitObject {
	o := event.WaitObject{Kind: s.object, Quiet: r.quietOf(address, s)}
	switch s.object {
	case event.ObjectChannel:
		o.Count, o.Capacity = int(load(address+r.chanLength)), int(load(address+r.chanCapacity))
		if elem := r.types.at(load(address + r.ChanElem)); elem != nil {
			o.Elem = elem.name
		}
		if load(address+r.chanTimer) != 0 {
			o.Kind, o.Count, o.Capacity = event.ObjectTimer, 0, 0
		}
	case event.ObjectRWMutex:
		// Goroutines wait for an RWMutex only while a writer has its turn, and that counts the readers it waits for.
		o.Count = max(int(int32(load32(address+r.readersLeft))), 0)
	case event.ObjectWaitGroup:
		o.Count = int(int32(load(address+r.groupState) >> 32))
	case "":
		o.Descriptor = int(r.loadIfMapped(address + r.descriptorNumber))
		o.Kind, o.Name = waitDescriptor(o.Descriptor)
		if o.Kind == event.ObjectSocket { // its reader may be seen before its writer
			if info, err := unix.GetsockoptTCPInfo(o.Descriptor, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				o.Unsent = time.Duration(info.Last_data_sent) * time.Millisecond
			}
		}
	}
	return o
}

// waitDescriptor asks the kernel what a descriptor is, and for a socket who is at its other end.
func waitDescriptor(fd int) (kind event.ObjectKind, peer string) {
	// A file's status may have to come from a server that hangs. These two questions stay in the kernel.
	const getPipeSize = 1032 // F_GETPIPE_SZ
	if _, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), getPipeSize, 0); errno == 0 {
		return event.ObjectPipe, ""
	}
	address, err := syscall.Getpeername(fd)
	switch a := address.(type) {
	case *syscall.SockaddrInet4:
		peer = netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port)).String()
	case *syscall.SockaddrInet6:
		peer = netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port)).String()
	case *syscall.SockaddrUnix:
		peer = a.Name
	}
	if err != nil && !errors.Is(err, syscall.ENOTCONN) {
		return event.ObjectFile, ""
	}
	return event.ObjectSocket, peer
}
