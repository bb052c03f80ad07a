package export

import "github.com/diagpipe/diagpipe/internal/memory"

// cache is a map that starts afresh when its bytes are spent. That costs nothing
// per hit, and suits keys that go out of use as time passes.
type cache[K comparable, V any] struct {
	entries map[K]V
	memory.Meter
}

const cacheBudget = 16 << 20

// put adds an entry. Its size should count what the key keeps alive.
func (c *cache[K, V]) put(key K, value V, size int) {
	if c.Used += size + entrySize; c.entries == nil || !c.Within(cacheBudget) {
		c.entries, c.Used = map[K]V{}, size+entrySize
	}
	c.entries[key] = value
}
