//go:build !linux

package peer

import (
	"context"
	"net"
	"net/netip"
)

const errUnsupported = Refusal("this operating system does not say which program is calling")

// SeesWholeMachine reports whether the person at the machine can be expected to pass.
func SeesWholeMachine() bool { return false }

// Checker refuses everybody on this system.
type Checker struct {
	AllowChildren bool
	Service       int
}

// TCP cannot tell on this system.
func (*Checker) TCP(_ context.Context, _, _ netip.AddrPort) error { return errUnsupported }

// Conn cannot tell on this system.
func (*Checker) Conn(*net.UnixConn) error { return errUnsupported }

// GateAddress is none on this system.
func GateAddress() string { return "" }

// Unix cannot tell on this system.
func (*Checker) Unix(string) error { return errUnsupported }
