// Package peer asks the kernel which user is at the other end of a local
// connection.
//
// An HTTP handler never sees its connection, only the two addresses, so the
// question is put by address. Whatever cannot be established is an error, never a
// guess. Only Linux can answer; elsewhere the error is [errors.ErrUnsupported].
package peer

import "errors"

// ErrUnmapped says that the peer's user cannot be told from any other outside this
// process's user namespace.
var ErrUnmapped = errors.New("this process's uid is the one that the kernel gives to every user from outside its user namespace")
