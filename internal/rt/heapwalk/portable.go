//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package heapwalk

import (
	"context"
	"errors"

	"github.com/diagpipe/diagpipe/internal/memory"
)

var errPortable = errors.New("this is a portable build; the walk needs linux/amd64 or linux/arm64, Go 1.26 or 1.27, and no diag_portable tag")

// Walker cannot be had in this build.
type Walker struct{}

// Open refuses, and says why.
func Open(Options) (*Walker, error) { return nil, errPortable }

// Walk refuses.
func (*Walker) Walk(context.Context) (Totals, error) { return Totals{}, errPortable }

// Roots returns nothing.
func (*Walker) Roots() []*Node { return nil }

// Close does nothing.
func (*Walker) Close() {}

// RulesOutPanic cannot.
func RulesOutPanic(*memory.Account) bool { return false }
