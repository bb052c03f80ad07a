package socket

import (
	"context"
	"fmt"
	"net"
)

// Process is one that has the socket.
type Process struct {
	PID     int
	Program string
	Socket  string // a path that works from here
}

// Dial connects to p, and fails if another process is at its socket. local, unless it
// is "", is the address of this end.
func (p Process) Dial(ctx context.Context, local string) (net.Conn, error) {
	var dialer net.Dialer
	if local != "" {
		dialer.LocalAddr = &net.UnixAddr{Net: "unix", Name: local}
	}
	conn, err := dialer.DialContext(ctx, "unix", p.Socket)
	if err != nil {
		return nil, err
	}
	listener := 0
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { listener = peerOf(int(fd)) })
	}
	if listener != p.PID {
		_ = conn.Close()
		return nil, fmt.Errorf("it is not process %d that listens at %s", p.PID, p.Socket)
	}
	return conn, nil
}
