//go:build !linux

package goruntime

import "io/fs"

// ReadMachine knows nothing on this system.
func ReadMachine(fs.FS) Machine { return Machine{OOMKills: unknown} }
