//go:build unix && !(linux && (amd64 || arm64))

package offheap

import "syscall"

func mapPages(size int) []byte {
	b, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return nil
	}
	return b
}

func unmapPages(b []byte) {
	_ = syscall.Munmap(b) // fails only where the kernel is out of mappings; the pages then stay
}
