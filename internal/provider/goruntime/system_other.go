//go:build !linux

package goruntime

// readSystem has nothing to add here.
func (*process) readSystem() {}
