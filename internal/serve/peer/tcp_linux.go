package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errNoConnection = errors.New("the kernel knows no open connection from that address")

// TrustedTCP reports whether the socket at client, which is connected to server,
// belongs to this process's user or to root.
func TrustedTCP(client, server netip.AddrPort) (bool, error) {
	client, server = plain(client), plain(server)
	s, err := askSockDiag(client, server)
	if err != nil {
		// Sandboxes, emulators and kernels without tcp_diag still have the table in /proc.
		s, err = searchProc(client, server)
	}
	if err != nil {
		return false, err
	}
	if !s.connects(client, server) {
		return false, errNoConnection
	}
	return trusted(s.uid)
}

// plain drops what a socket's own address does not have: the IPv6 form of an IPv4
// address, and the zone.
func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

// socket is what the kernel says of one TCP socket.
type socket struct {
	local, remote netip.AddrPort
	state         uint8
	uid           uint32
	inode         uint64
}

const stateEstablished = 1

// connects reports whether s is the live client end of the connection, so that its
// uid means something. A socket that its owner has closed lingers with no inode
// and reads as root's, and asking for one that was reset can give a listener.
func (s socket) connects(client, server netip.AddrPort) bool {
	return s.state == stateEstablished && s.inode != 0 && s.local == client && s.remote == server
}

// The layouts of linux/inet_diag.h.
const (
	sockDiagByFamily = 20

	requestSize   = 56 // inet_diag_req_v2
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
)

// askSockDiag looks one socket up by its addresses, however many there are.
func askSockDiag(local, remote netip.AddrPort) (socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return socket{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Sendto(fd, diagRequest(local, remote), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return socket{}, err
	}
	// The kernel has answered by the time that the send returns.
	var reply [512]byte
	n, from, err := unix.Recvfrom(fd, reply[:], 0)
	if err != nil {
		return socket{}, err
	}
	if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 {
		return socket{}, errors.New("the answer is not the kernel's")
	}
	return diagReply(reply[:n])
}

func diagRequest(local, remote netip.AddrPort) []byte {
	message := make([]byte, unix.SizeofNlMsghdr+requestSize)
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint16(message[4:], sockDiagByFamily)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST)

	request := message[unix.SizeofNlMsghdr:]
	request[0], request[1] = unix.AF_INET6, unix.IPPROTO_TCP
	if local.Addr().Is4() {
		request[0] = unix.AF_INET
	}
	binary.NativeEndian.PutUint32(request[requestStates:], 1<<stateEstablished)

	id := request[requestID:]
	binary.BigEndian.PutUint16(id, local.Port())
	binary.BigEndian.PutUint16(id[idRemotePort:], remote.Port())
	copy(id[idLocal:], local.Addr().AsSlice())
	copy(id[idRemote:], remote.Addr().AsSlice())
	binary.NativeEndian.PutUint64(id[idCookie:], ^uint64(0)) // any cookie
	return message
}

func diagReply(message []byte) (socket, error) {
	if len(message) < unix.SizeofNlMsghdr+replySize || binary.NativeEndian.Uint16(message[4:]) != sockDiagByFamily {
		return socket{}, errNoConnection
	}
	reply := message[unix.SizeofNlMsghdr:]
	id, size := reply[replyID:], 16
	if reply[0] == unix.AF_INET {
		size = 4
	}
	return socket{
		local:  address(id[idLocal:][:size], binary.BigEndian.Uint16(id)),
		remote: address(id[idRemote:][:size], binary.BigEndian.Uint16(id[idRemotePort:])),
		state:  reply[1],
		uid:    binary.NativeEndian.Uint32(reply[replyUID:]),
		inode:  uint64(binary.NativeEndian.Uint32(reply[replyInode:])),
	}, nil
}

func address(ip []byte, port uint16) netip.AddrPort {
	a, _ := netip.AddrFromSlice(ip)
	return plain(netip.AddrPortFrom(a, port))
}

// searchProc reads the kernel's tables of all sockets, which is the slow way.
func searchProc(local, remote netip.AddrPort) (socket, error) {
	for i, name := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		table, err := os.Open(name)
		if err != nil && i == 0 {
			return socket{}, fmt.Errorf("neither sock_diag nor /proc can be asked: %w", err)
		}
		if err != nil && !os.IsNotExist(err) {
			return socket{}, err
		}
		if err != nil {
			break // no IPv6
		}
		s, found := searchTable(table, local, remote)
		_ = table.Close()
		if found {
			return s, nil
		}
	}
	return socket{}, errNoConnection
}

func searchTable(table io.Reader, local, remote netip.AddrPort) (socket, bool) {
	port := fmt.Sprintf(":%04X ", local.Port())
	for lines := bufio.NewScanner(table); lines.Scan(); {
		if line := lines.Text(); strings.Contains(line, port) {
			if s, ok := tableRow(line); ok && s.connects(local, remote) {
				return s, true
			}
		}
	}
	return socket{}, false
}

// tableRow reads "slot local remote state queues timer retransmits uid timeout inode …".
func tableRow(line string) (socket, bool) {
	columns := strings.Fields(line)
	if len(columns) < 10 {
		return socket{}, false
	}
	local, errLocal := tableAddress(columns[1])
	remote, errRemote := tableAddress(columns[2])
	state, errState := strconv.ParseUint(columns[3], 16, 8)
	uid, errUID := strconv.ParseUint(columns[7], 10, 32)
	inode, errInode := strconv.ParseUint(columns[9], 10, 64)
	return socket{local, remote, uint8(state), uint32(uid), inode}, errors.Join(errLocal, errRemote, errState, errUID, errInode) == nil
}

// tableAddress reads an address that is printed as 32-bit words in the machine's byte order.
func tableAddress(column string) (netip.AddrPort, error) {
	words, portText, _ := strings.Cut(column, ":")
	if len(words) != 8 && len(words) != 32 {
		return netip.AddrPort{}, strconv.ErrSyntax
	}
	var ip []byte
	for ; words != ""; words = words[8:] {
		word, err := strconv.ParseUint(words[:8], 16, 32)
		if err != nil {
			return netip.AddrPort{}, err
		}
		ip = binary.NativeEndian.AppendUint32(ip, uint32(word))
	}
	port, err := strconv.ParseUint(portText, 16, 16)
	return address(ip, uint16(port)), err
}
