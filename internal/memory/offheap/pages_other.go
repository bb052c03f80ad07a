//go:build !unix

package offheap

func mapPages(int) []byte { return nil }

func unmapPages([]byte) {}
