//go:build !unix && !windows

package goruntime

import "time"

func cpuTime() (user, system time.Duration) { return unknown, unknown }
