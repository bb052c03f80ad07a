// Package sampler is the go.cpu provider.
package sampler

import "github.com/diagpipe/diagpipe/internal/pipe"

// Status describes the process's CPU sampling.
func Status(pipe.Key) pipe.SamplerStatus {
	return pipe.SamplerStatus{Mode: "none"}
}

// Settle ends the sampling thread now, and waits for it, unless a session still
// uses it. A server calls it once it has stopped its sessions.
func Settle(pipe.Key) {}
