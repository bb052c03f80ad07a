// Package peer asks the kernel which user is at the other end of a local
// connection.
//
// An HTTP handler never sees its connection, only the two addresses, so the
// question is put by address. Whatever cannot be established is an error, never a
// guess. Only Linux can answer; elsewhere the error is [errors.ErrUnsupported].
package peer
