package export

// reserveStep is how much a table or cache may take without asking, and how much
// it asks for at a time after that.
const reserveStep = 256 << 10

// meter counts the bytes of one table or cache, and has them granted as it grows.
// What was granted is kept for use again, until the export ends.
type meter struct {
	reserve       func(int64) bool // Options.Reserve
	used, granted int
}

// within reports whether the bytes used fit both the budget and what the server can spare.
func (m *meter) within(budget int) bool {
	if m.used > budget {
		return false
	}
	for m.reserve != nil && m.used > m.granted+reserveStep {
		if !m.reserve(reserveStep) {
			return false
		}
		m.granted += reserveStep
	}
	return true
}

// withinSpare is within, with a little room beyond it for what stands in for
// the entries that did not fit.
func (m *meter) withinSpare(budget int) bool {
	return m.within(budget+8*reserveStep) || m.used <= min(budget, m.granted+2*reserveStep)
}

// cache is a map that starts afresh when its bytes are spent. That costs nothing
// per hit, and suits keys that go out of use as time passes.
type cache[K comparable, V any] struct {
	entries map[K]V
	meter
}

const cacheBudget = 16 << 20

// put adds an entry. Its size should count what the key keeps alive.
func (c *cache[K, V]) put(key K, value V, size int) {
	if c.used += size + entrySize; c.entries == nil || !c.within(cacheBudget) {
		c.entries, c.used = map[K]V{}, size+entrySize
	}
	c.entries[key] = value
}
