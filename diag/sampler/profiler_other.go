//go:build !linux

package sampler

func cpuTimersAreFatal() bool { return false }
