package threshold

// Memory outside Go, and what walks of the heap find. Both are counted and not sampled, so
// the figures need not grow with the process.
const (
	// NativeLeak is more than a few new threads take, or the cache of one SQLite connection.
	NativeLeak = 4 << 20
	// MuchMemory is more than any process has beside its live heap.
	MuchMemory = 64 << 20
	// MappingLeak is more files than a database opens in a short recording.
	MappingLeak = 50
	// HolderLeak is more than the buffers of a few new connections, and over 10 s is 10 GiB a day.
	HolderLeak = 1 << 20
	// SlowHolderLeak is worth a note: a service that keeps its data in memory grows as fast.
	SlowHolderLeak = 128 << 10
)
