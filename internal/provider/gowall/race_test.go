//go:build race

package gowall

const raceEnabled = true
