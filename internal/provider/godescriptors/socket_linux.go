package godescriptors

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
)

// connection is what is known of a TCP socket.
type connection struct {
	port uint16 // the process's own
	// traffic is the segments of data that have gone either way.
	traffic                         uint32
	unread, quiet, sentLast, reused bool
}

// tcpStates has the states by the kernel's numbers.
var tcpStates = [...]string{
	unix.BPF_TCP_ESTABLISHED: event.StateConnected, unix.BPF_TCP_SYN_SENT: event.StateConnecting, unix.BPF_TCP_SYN_RECV: event.StateConnecting,
	unix.BPF_TCP_CLOSE: event.StateClosed, unix.BPF_TCP_CLOSE_WAIT: event.StateCloseWait, unix.BPF_TCP_LISTEN: event.StateListening,
}

func (e *entry) identifySocket(fd int, listening map[uint16]bool) {
	switch address, _ := syscall.Getsockname(fd); own := address.(type) {
	case *syscall.SockaddrInet4, *syscall.SockaddrInet6:
		e.kind, e.port = event.DescriptorTCP, addressOf(own).Port() // until updateTCP finds otherwise
		if listening[e.port] {
			e.nameByPort()
		} else {
			e.name = peerName(fd, own)
		}
	case *syscall.SockaddrUnix:
		const unnamed = "@"
		if e.kind = event.DescriptorUnix; cmp.Or(own.Name, unnamed) != unnamed {
			e.name, e.inbound = patternOf(own.Name), true
			if socketOption(fd, unix.SO_ACCEPTCONN) == 1 {
				e.state = event.StateListening
			}
		} else if peer, _ := syscall.Getpeername(fd); peer != nil {
			if peer, ok := peer.(*syscall.SockaddrUnix); ok && peer.Name != unnamed {
				e.name = patternOf(peer.Name)
			}
		}
	default:
		e.kind, e.name = event.DescriptorOther, "socket"
	}
}

// nameByPort marks a listener, or one of its clients. Their addresses are not recorded.
func (e *entry) nameByPort() { e.name, e.inbound = ":"+strconv.Itoa(int(e.port)), true }

func (e *entry) updateTCP(fd int) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		if e.state == "" && !errors.Is(err, unix.EBADF) {
			e.kind = event.DescriptorUDP
		}
		return
	}
	if e.state = "closing"; int(info.State) < len(tcpStates) && tcpStates[info.State] != "" {
		e.state = tcpStates[info.State]
	}
	if e.name == "" { // it may not have been bound or connected at the look before
		own, _ := syscall.Getsockname(fd)
		e.port, e.name = addressOf(own).Port(), peerName(fd, own)
	}
	if e.state == event.StateListening {
		return
	}
	traffic := info.Data_segs_in + info.Data_segs_out
	if e.unread || traffic != e.traffic {
		waiting, _ := unix.IoctlGetInt(fd, unix.SIOCINQ)
		e.unread = waiting != 0
	}
	e.reused = e.reused || e.quiet && traffic != e.traffic
	e.quiet = time.Duration(min(info.Last_data_sent, info.Last_data_recv))*time.Millisecond >= event.QuietAfter
	e.sentLast = e.state == event.StateConnecting || e.state == event.StateConnected && info.Data_segs_out > 0 &&
		(info.Data_segs_in == 0 || info.Last_data_sent < info.Last_data_recv)
	e.traffic = traffic
}

// peerName returns the address that an internet socket is connected to, or "". Unlike getpeername,
// SO_PEERNAME also answers while the connection is being made, and after it has been reset.
func peerName(fd int, own syscall.Sockaddr) string {
	var raw [unix.SizeofSockaddrInet6]byte
	size, ip := uint32(unix.SizeofSockaddrInet4), raw[4:8]
	if _, is6 := own.(*syscall.SockaddrInet6); is6 {
		size, ip = unix.SizeofSockaddrInet6, raw[8:24]
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERNAME,
		uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return ""
	}
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(raw[2:])).String()
}

// addressOf returns the zero value for anything but an internet address.
func addressOf(address syscall.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *syscall.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}

// socketOption returns 0 on a failure.
func socketOption(fd, option int) int {
	value, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	return value
}
