// Package peer asks the kernel whether a local connection is from the person at the machine.
//
// It is if the program at the other end:
//
//   - runs as this process's user, or as root;
//   - can be seen, in this process's pid and network namespaces;
//   - is not this process, nor anything that it started;
//   - serves nobody. A program that takes connections may be calling for whoever made one. The exception
//     is a gate, which puts the same question about its own callers: see [GateAddress].
//
// None of that rests on what the request says, since a relay passes on whatever it is sent. A
// program of this user's that sets out to deceive is not kept out: it could read our memory.
//
// An HTTP handler never sees its connection, only the two addresses, so the question is put by
// address. Whatever cannot be established is an error, never a guess. Only Linux can answer.
package peer

// Refusal says why a caller is not taken for the person at the machine. It is written for
// the caller, and tells nothing about this process.
type Refusal string

func (r Refusal) Error() string { return string(r) }
