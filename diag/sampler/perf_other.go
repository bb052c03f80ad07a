package sampler

import (
	"errors"
	"runtime"
)

func startPerf(int, sink) (engine, error) {
	return nil, errors.New("this build for " + runtime.GOOS + "/" + runtime.GOARCH + " has no perf_event_open")
}
