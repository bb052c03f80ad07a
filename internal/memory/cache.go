package memory

// EntrySize is about what an entry of a map takes, with its slot in a list.
const EntrySize = 96

const cacheBudget = 16 << 20

// Cache is a map that is emptied when its bytes are spent. That costs nothing per hit,
// and suits keys that go out of use as time passes. The zero value is ready.
type Cache[K comparable, V any] struct {
	Entries map[K]V
	Meter
}

// Put adds an entry. Its size should count what the key keeps alive.
func (c *Cache[K, V]) Put(key K, value V, size int) {
	if c.Used += size + EntrySize; c.Entries == nil || !c.Within(cacheBudget) {
		c.Entries, c.Used = map[K]V{}, size+EntrySize
	}
	c.Entries[key] = value
}
