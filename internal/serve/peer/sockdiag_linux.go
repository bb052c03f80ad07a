package peer

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// The layouts of linux/inet_diag.h and linux/tcp.h.
const (
	sockDiagByFamily = 20

	requestSize   = 56 // inet_diag_req_v2
	requestExtras = 2
	requestStates = 4
	requestID     = 8

	replySize  = 72 // inet_diag_msg
	replyID    = 4
	replyUID   = 64
	replyInode = 68

	idRemotePort = 2 // inet_diag_sockid
	idLocal      = 4
	idRemote     = 20
	idCookie     = 40

	attributeInfo = 2 // INET_DIAG_INFO, a tcp_info
	infoReceived  = 128
	infoSent      = 200 // since Linux 4.19
)

// askSockDiag sends a request, and visits the sockets of the answer.
func askSockDiag(request []byte, visit func(socket)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	// The kernel writes each part of its answer before the send, or the last read, returns.
	for part, more := make([]byte, 8<<10), true; more; {
		n, from, err := unix.Recvfrom(fd, part, 0)
		if err != nil {
			return err
		}
		if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 {
			return errors.New("the answer is not the kernel's")
		}
		if more, err = readReplies(part[:n], visit); err != nil {
			return err
		}
	}
	return nil
}

func newRequest(family byte, flags uint16) []byte {
	message := make([]byte, unix.SizeofNlMsghdr+requestSize)
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint16(message[4:], sockDiagByFamily)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST|flags)
	request := message[unix.SizeofNlMsghdr:]
	request[0], request[1], request[requestExtras] = family, unix.IPPROTO_TCP, 1<<(attributeInfo-1)
	const all, unheld = 1<<12 - 1, 1<<stateNewRequest | 1<<stateTimeWait
	binary.NativeEndian.PutUint32(request[requestStates:], all&^unheld)
	return message
}

func listRequest(family byte) []byte { return newRequest(family, unix.NLM_F_DUMP) }

// lookUpRequest asks for one socket by its addresses, which is quick however many there are.
func lookUpRequest(local, remote netip.AddrPort) []byte {
	family := byte(unix.AF_INET6)
	if local.Addr().Is4() {
		family = unix.AF_INET
	}
	message := newRequest(family, 0)
	id := message[unix.SizeofNlMsghdr+requestID:]
	binary.BigEndian.PutUint16(id, local.Port())
	binary.BigEndian.PutUint16(id[idRemotePort:], remote.Port())
	copy(id[idLocal:], local.Addr().AsSlice())
	copy(id[idRemote:], remote.Addr().AsSlice())
	binary.NativeEndian.PutUint64(id[idCookie:], ^uint64(0)) // any cookie
	return message
}

// readReplies visits the sockets in one part of an answer, and reports whether more parts follow.
func readReplies(part []byte, visit func(socket)) (more bool, err error) {
	messages, err := syscall.ParseNetlinkMessage(part)
	for _, m := range messages {
		if m.Header.Type == unix.NLMSG_DONE && len(m.Data) >= 4 && binary.NativeEndian.Uint32(m.Data) == 0 {
			return false, nil
		}
		if m.Header.Type != sockDiagByFamily || len(m.Data) < replySize {
			return false, errNoConnection
		}
		visit(readReply(m.Data))
		more = m.Header.Flags&unix.NLM_F_MULTI != 0
	}
	return more, err
}

func readReply(reply []byte) socket {
	id, size := reply[replyID:], 16
	if reply[0] == unix.AF_INET {
		size = 4
	}
	s := socket{
		local:  address(id[idLocal:][:size], binary.BigEndian.Uint16(id)),
		remote: address(id[idRemote:][:size], binary.BigEndian.Uint16(id[idRemotePort:])),
		state:  reply[1],
		uid:    binary.NativeEndian.Uint32(reply[replyUID:]),
		inode:  uint64(binary.NativeEndian.Uint32(reply[replyInode:])),
	}
	// Attributes follow, each a length, a type and a value, padded to four bytes.
	for rest := reply[replySize:]; len(rest) >= unix.SizeofRtAttr; {
		length := int(binary.NativeEndian.Uint16(rest))
		if length < unix.SizeofRtAttr || length > len(rest) {
			break
		}
		if info := rest[unix.SizeofRtAttr:length]; binary.NativeEndian.Uint16(rest[2:]) == attributeInfo && len(info) >= infoSent+8 {
			s.sent, s.received = binary.NativeEndian.Uint64(info[infoSent:]), binary.NativeEndian.Uint64(info[infoReceived:])
		}
		rest = rest[min((length+3)&^3, len(rest)):]
	}
	return s
}
