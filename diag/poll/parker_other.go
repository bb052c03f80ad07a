//go:build !linux

package poll

func newSystemParker() (parker, error) { return newChannelParker(), nil }
