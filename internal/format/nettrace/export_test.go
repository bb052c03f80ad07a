package nettrace

import (
	"math/rand/v2"

	"github.com/diagpipe/diagpipe/internal/event"
)

// These are for the tests that import the exporters, which import this package.

func RandomRecording(seed uint64, n int) event.Reader { return randomRecording(seed, n) }

func RandomValues(seed uint64) (text func() string, bits func() uint64) {
	g := generator{rand.New(rand.NewPCG(seed, 2))}
	return g.text, g.bits
}
