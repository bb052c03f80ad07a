package godescriptors

import (
	"bytes"
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

const (
	folder = "/proc/self/fd/"
	// entryBytes is what a descriptor takes besides its texts, with its share of a look's groups.
	entryBytes = 600
	// glanced is how many of the lowest free numbers are tried between looks.
	glanced = 24
)

// Table remembers what the process's descriptors are, from one look to the next.
type Table struct {
	meter   memory.Meter
	entries map[int]*entry
	looks   int
	crowded map[string]bool
	// listening has the ports of the process's TCP listeners.
	listening map[uint16]bool
	// spare has the numbers that new descriptors are likely to get, each with the port of the connection last seen there.
	spare map[int]uint16
	link  [unix.PathMax]byte
}

// entry is one descriptor. It is taken for the same one while its link in /proc is the same.
type entry struct {
	link        string
	last        int // the latest look that saw it
	kind        event.DescriptorKind
	name, state string
	inbound     bool
	connection
}

func (e *entry) size() int { return entryBytes + 2*len(e.link) }

// NewTable returns a table that charges what it keeps to an account.
func NewTable(account *memory.Account) *Table {
	return &Table{
		meter: memory.Meter{Account: account}, entries: map[int]*entry{}, crowded: map[string]bool{},
		listening: map[uint16]bool{}, spare: map[int]uint16{},
	}
}

// Look lists the descriptors.
func (t *Table) Look() (event.DescriptorLook, []event.DescriptorGroup, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return event.DescriptorLook{}, nil, err
	}
	look := event.DescriptorLook{Limit: int64(min(limit.Cur, math.MaxInt64)), Connects: connects()}
	t.looks++
	err := eachDescriptor(look.Limit, func(dir int, name string, fd int) {
		if look.Open >= maxListed {
			look.Open++
		} else if n, err := unix.Readlinkat(dir, name, t.link[:]); err == nil { // otherwise it was closed meanwhile
			look.Open++
			t.update(fd, t.link[:n])
		}
	})
	if err != nil {
		return look, nil, err
	}
	all := groups{}
	for fd, e := range t.entries {
		if e.last == t.looks {
			all.add(t.groupOf(e))
		} else {
			t.forget(fd)
		}
	}
	clear(t.spare)
	for fd := 0; len(t.spare) < glanced; fd++ {
		if t.entries[fd] == nil {
			t.spare[fd] = 0
		}
	}
	list := all.list(t.crowded)
	look.Groups = int64(len(list))
	return look, list, nil
}

// eachDescriptor visits each descriptor's link, which is a name in a directory.
func eachDescriptor(limit int64, visit func(dir int, name string, fd int)) error {
	dir, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EMFILE) { // none is left to list them with, so every number is in use
		for fd := range int(min(limit, math.MaxInt32)) {
			visit(unix.AT_FDCWD, folder+strconv.Itoa(fd), fd)
		}
		return nil
	}
	if err != nil {
		return &os.PathError{Op: "open", Path: folder, Err: err}
	}
	defer func() { _ = unix.Close(dir) }()
	var names []string
	for buf := make([]byte, 8<<10); ; {
		n, err := unix.ReadDirent(dir, buf)
		if n <= 0 {
			return err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names[:0])
		for _, name := range names {
			if fd, _ := strconv.Atoi(name); fd != dir {
				visit(dir, name, fd)
			}
		}
	}
}

func (t *Table) forget(fd int) {
	if e := t.entries[fd]; e != nil {
		t.meter.GiveBack(e.size())
		delete(t.entries, fd)
	}
}

func (t *Table) update(fd int, link []byte) {
	e := t.entries[fd]
	if e == nil || e.link != string(link) {
		t.forget(fd)
		if e = (&entry{link: string(link)}); !t.meter.Take(e.size(), math.MaxInt) {
			return
		}
		t.entries[fd] = e
		e.identify(fd, t.listening)
	}
	if e.last = t.looks; e.kind == event.DescriptorTCP {
		e.updateTCP(fd)
		if e.state == event.StateListening {
			t.listening[e.port] = true
		}
	}
}

// identify finds out what stays the same for as long as a descriptor is open.
func (e *entry) identify(fd int, listening map[uint16]bool) {
	switch class, rest, _ := strings.Cut(e.link, ":"); {
	case strings.HasPrefix(e.link, "/"):
		path, deleted := strings.CutSuffix(e.link, " (deleted)")
		e.kind, e.name, e.state = event.DescriptorFile, "/"+strings.TrimPrefix(patternOf(path), "/"), event.StateRead
		if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); flags&unix.O_ACCMODE != unix.O_RDONLY {
			e.state = event.StateWrite
		}
		if deleted {
			e.state += ", deleted"
		}
	case class == "socket":
		e.identifySocket(fd, listening)
	case class == "pipe":
		e.kind = event.DescriptorPipe
	case class == "anon_inode":
		e.kind, e.name = event.DescriptorOther, strings.Trim(rest, "[]")
	default:
		e.kind, e.name = event.DescriptorOther, class
	}
}

// groupOf returns a group with one descriptor in it.
func (t *Table) groupOf(e *entry) event.DescriptorGroup {
	if e.kind == event.DescriptorTCP && !e.inbound && t.listening[e.port] { // its listener came later in the list
		e.nameByPort()
	}
	g := event.DescriptorGroup{Kind: e.kind, Name: e.name, Inbound: e.inbound, State: e.state, Open: 1}
	g.Unread, g.Quiet, g.Unanswered, g.Unused = count(e.unread), count(e.quiet), count(e.quiet && e.sentLast), count(e.quiet && !e.reused)
	return g
}

func count(is bool) int64 {
	if is {
		return 1
	}
	return 0
}

// glance visits the peer of each outbound connection that has appeared at a spare number.
func (t *Table) glance(visit func(peer string)) {
	for fd, before := range t.spare {
		own, _ := syscall.Getsockname(fd)
		port := addressOf(own).Port()
		if port == 0 || port == before || t.listening[port] {
			continue
		}
		if peer := peerName(fd, own); peer != "" && socketOption(fd, unix.SO_TYPE) == unix.SOCK_STREAM {
			t.spare[fd] = port
			visit(peer)
		}
	}
}

// connects returns [event.DescriptorLook.Connects].
func connects() int64 {
	const column = 5 // ActiveOpens
	text, _ := os.ReadFile("/proc/self/net/snmp")
	values := bytes.Fields(text[bytes.LastIndex(text, []byte("\nTcp:"))+1:])
	if len(values) > column && string(values[0]) == "Tcp:" {
		if n, err := strconv.ParseInt(string(values[column]), 10, 64); err == nil {
			return n
		}
	}
	return -1
}
