// Package auto checks that a host's tests still pass goleak once it imports diag/auto.
package auto

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	_ "github.com/diagpipe/diagpipe/diag/auto"
)

func TestGoleakFindsNothing(t *testing.T) {
	for range 6 { // over several looks at the socket
		goleak.VerifyNone(t)
		time.Sleep(100 * time.Millisecond)
	}
}
