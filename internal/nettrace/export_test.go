package nettrace

import "github.com/diagpipe/diagpipe/internal/event"

// RandomRecording is for the tests that import the exporters, which import this package.
func RandomRecording(seed uint64, n int) event.Reader { return randomRecording(seed, n) }
