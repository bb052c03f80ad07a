//go:build !race

package rt

// Race reports whether the race detector is built in.
const Race = false

// RaceDisable does nothing without the race detector.
func RaceDisable() {}

// RaceEnable does nothing without the race detector.
func RaceEnable() {}

// CopyUnseen is copy.
func CopyUnseen(dst, src []byte) { copy(dst, src) }
