//go:build !linux

package sampler

import (
	"errors"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

func startSignal(int, sink) (engine, error) { return nil, errors.New("it needs Linux") }

func describeThread(*pipe.SamplerStatus) {}

func endParkedThread() {}
