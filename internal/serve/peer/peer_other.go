//go:build !linux

package peer

import (
	"errors"
	"net/netip"
)

// TrustedTCP cannot tell on this system.
func TrustedTCP(_, _ netip.AddrPort) (bool, error) { return false, errors.ErrUnsupported }

// TrustedUnix cannot tell on this system.
func TrustedUnix(string) (bool, error) { return false, errors.ErrUnsupported }
