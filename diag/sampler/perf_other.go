//go:build !(linux && (amd64 || arm64))

package sampler

import (
	"errors"
	"runtime"
)

func startPerf(int, sink) (engine, error) {
	return nil, errors.New("it needs Linux on amd64 or arm64, and this is " + runtime.GOOS + "/" + runtime.GOARCH)
}

type loopReader struct{}

func (loopReader) label([]uintptr) string { return "" }
