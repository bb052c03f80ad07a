//go:build !linux

package blackbox

// Only Linux has memory that is known to outlive a process and never to wait for a disk.

func tablePaths(string) []string                          { return nil }
func mapShared(string, int) (memory []byte, unmap func()) { return nil, nil }
func removeSharedTable(string)                            {}
func sweepSharedTables()                                  {}
func fileBehind(int) (path string, offset int64)          { return "", 0 }

func birthOf(int) string { return "" }
