//go:build !linux

package resident

func pause() {}
