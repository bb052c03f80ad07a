package peer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errNoConnection = errors.New("the kernel knows no open connection from that address")

// findTCP returns the open socket at local that is connected to remote.
func findTCP(local, remote netip.AddrPort) (found socket, err error) {
	keep := func(s socket) {
		if s.connects(local, remote) {
			found = s
		}
	}
	// Sandboxes, emulators and kernels without tcp_diag still have the tables in /proc.
	if err = askSockDiag(lookUpRequest(local, remote), keep); err != nil {
		err = readTables(keep)
	}
	if err == nil && found.inode == 0 {
		err = errNoConnection
	}
	return found, err
}

// eachTCP visits the listeners and the open connections of this network namespace, perhaps twice.
func eachTCP(visit func(socket)) error {
	if askSockDiag(listRequest(unix.AF_INET), visit) != nil || askSockDiag(listRequest(unix.AF_INET6), visit) != nil {
		return readTables(visit)
	}
	return nil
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
	// The bytes that have passed, which only sock_diag tells.
	sent, received uint64
	// isGate says that a Unix socket has an address from [GateAddress].
	isGate bool
}

const (
	stateEstablished = 1
	stateNewRequest  = 3
	stateTimeWait    = 6
	stateListen      = 10
)

// connects reports whether s is the live client end of the connection, so that its
// uid means something. A socket that its owner has closed lingers with no inode
// and reads as root's, and asking for one that was reset can give a listener.
func (s socket) connects(client, server netip.AddrPort) bool {
	return s.state == stateEstablished && s.inode != 0 && s.local == client && s.remote == server
}

func address(ip []byte, port uint16) netip.AddrPort {
	a, _ := netip.AddrFromSlice(ip)
	return plain(netip.AddrPortFrom(a, port))
}

// readTables visits the rows of the kernel's tables of all sockets, which is the slow way.
func readTables(visit func(socket)) error {
	for i, name := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		table, err := os.Open(name)
		if i > 0 && os.IsNotExist(err) {
			break // no IPv6
		}
		if err != nil {
			return fmt.Errorf("neither sock_diag nor /proc can be asked: %w", err)
		}
		lines := bufio.NewScanner(table)
		for lines.Scan() {
			if s, ok := tableRow(lines.Text()); ok {
				visit(s)
			}
		}
		if err := errors.Join(lines.Err(), table.Close()); err != nil {
			return err
		}
	}
	return nil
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
	return socket{local: local, remote: remote, state: uint8(state), uid: uint32(uid), inode: inode}, errors.Join(errLocal, errRemote, errState, errUID, errInode) == nil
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
