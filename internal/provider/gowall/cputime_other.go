//go:build !linux

package gowall

import "time"

// timeOnCPU runs fn and returns the most processor time that it can have used.
func timeOnCPU(fn func(), _ bool) time.Duration { return elapsed(fn) }
