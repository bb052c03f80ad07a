package event

import "time"

// DescriptorsProvider writes a [DescriptorLook] and its [DescriptorGroup]s, all with one start,
// and between looks a [NewConnection] for some of the connections that the process makes.
const DescriptorsProvider = "go.descriptors"

// DescriptorLook is one listing of the process's open descriptors. The tags name the record's fields.
type DescriptorLook struct {
	Open  int64 `diag:"open"`
	Limit int64 `diag:"limit"`
	// Connects counts the TCP connections ever begun in the process's network namespace, which
	// it may share with others. It is -1 if that is not known.
	Connects int64 `diag:"connects"`
	// Groups is how many records follow. They leave out what was past a bound.
	Groups int64 `diag:"groups"`
}

// DescriptorKind says what a descriptor refers to.
type DescriptorKind string

// The kinds.
const (
	DescriptorFile  DescriptorKind = "file" // or a directory, or a device
	DescriptorTCP   DescriptorKind = "tcp"
	DescriptorUDP   DescriptorKind = "udp"
	DescriptorUnix  DescriptorKind = "unix"
	DescriptorPipe  DescriptorKind = "pipe"
	DescriptorOther DescriptorKind = "other"
)

// The states that readers go by. A TCP socket may have any other of TCP's.
const (
	StateRead       = "read" // a file that is open for nothing else
	StateWrite      = "write"
	StateListening  = "listening"
	StateConnecting = "connecting"
	StateConnected  = "established"
	StateCloseWait  = "close-wait" // the peer has closed its end
	StateClosed     = "closed"     // reset, or never connected
)

// ManyNames stands for the names of groups that were too many to list.
const ManyNames = "*"

// DescriptorTarget is what some descriptors lead to.
type DescriptorTarget struct {
	Kind DescriptorKind
	// Name is a pattern of paths, a peer's address, or for Inbound the process's own.
	Name string
	// Inbound marks a listener, and the connections that it accepted.
	Inbound bool
}

// DescriptorGroup counts the descriptors that have one target and state.
type DescriptorGroup struct {
	Kind    DescriptorKind `diag:"kind"`
	Name    string         `diag:"name"`
	Inbound bool           `diag:"inbound"`
	State   string         `diag:"state"`
	Open    int64          `diag:"open"`

	// The rest count TCP connections. Unread have received bytes that the process has not read.
	Unread int64 `diag:"unread"`
	// Quiet have had no traffic for [QuietAfter].
	Quiet int64 `diag:"quiet"`
	// Unanswered are the quiet ones on which the process was the last to send.
	Unanswered int64 `diag:"unanswered"`
	// Unused are the quiet ones that were never seen to come back into use, as those of a pool do.
	Unused int64 `diag:"unused"`
}

// QuietAfter is longer than the pauses within one exchange on a connection.
const QuietAfter = 500 * time.Millisecond

// NewConnection is an outbound TCP connection that was begun between its record's start and its time.
type NewConnection struct {
	Peer string `diag:"peer"`
}
