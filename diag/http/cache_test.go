package diaghttp

import (
	"testing"

	"github.com/diagpipe/diagpipe/internal/serve/config"
)

func TestCachesEvictNothing(t *testing.T) {
	const limit = 32 << 20
	h := newHarness(t, func(cfg *config.Server) { cfg.MemoryLimit = limit })
	session := h.start("providers=Shop")
	orderPlaced.Write(order{ID: 1})
	h.server.store.List()[0].Stop("test")

	c := &call{server: h.server}
	account := c.cacheMemory()
	var taken int64
	for taken < 2*limit && account.Reserve(4<<10) {
		taken += 4 << 10
	}
	if taken < limit/2 || taken > limit+leastExportBytes {
		t.Errorf("a cache got %d bytes under a limit of %d", taken, limit)
	}
	for _, giveBack := range c.cleanups {
		giveBack()
	}
	h.get(session).want(200)
}
