// Package fault sorts errors by what the caller can do about them, and keeps
// panics away from the host.
package fault

import (
	"errors"
	"fmt"
)

// Kind is a class of error. The HTTP layer maps each to one status.
type Kind int

// The kinds. An error with none is Internal.
const (
	Internal    Kind = iota
	Invalid          // the input is wrong
	NotFound         // no such thing
	Gone             // it existed, and the message says where it went
	Conflict         // something else in the process is in the way
	Limit            // a stated limit is reached; later may work
	TooLarge         // the input is past a stated limit
	Unavailable      // this process or system cannot do it
)

type kindError struct {
	kind Kind
	error
}

func (e kindError) Unwrap() error { return e.error }

// Errorf is fmt.Errorf for an error of this kind. The message should give the
// cause and the remedy, since users read it as it is.
func (k Kind) Errorf(format string, args ...any) error {
	return kindError{k, fmt.Errorf(format, args...)}
}

// KindOf returns the outermost kind in err's chain.
func KindOf(err error) Kind {
	e, _ := errors.AsType[kindError](err)
	return e.kind
}
