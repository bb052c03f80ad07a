//go:build !linux

package godescriptors

import (
	"errors"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Table lists nothing on this system.
type Table struct{ meter memory.Meter }

// NewTable returns a table whose looks fail.
func NewTable(*memory.Account) *Table { return &Table{} }

// Look fails.
func (*Table) Look() (event.DescriptorLook, []event.DescriptorGroup, error) {
	return event.DescriptorLook{}, nil, errors.New("only Linux says what they are")
}

func (*Table) glance(func(peer string)) {}
