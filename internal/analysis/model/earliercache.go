package model

import (
	"context"
	"maps"
	"sync"
	"time"
)

// earlierCache remembers the earlier handlers of running sessions for a while. Finding
// them takes a look at every goroutine, which is too much for each poll of a list.
type earlierCache struct {
	mu      sync.Mutex              // guards the map and each entry's until, and is never held for long
	entries map[int64]*earlierEntry // by the session's start
}

type earlierEntry struct {
	ready chan struct{} // closed once found and until are set
	found []Earlier
	until time.Time // zero until then; in the past if finding failed
}

var recentEarlier = earlierCache{entries: map[int64]*earlierEntry{}}

// get returns what find returned lately for a session, or else calls it. Callers that
// come meanwhile wait for that result, for as long as their context lasts.
func (c *earlierCache) get(ctx context.Context, session int64, find func() ([]Earlier, error)) ([]Earlier, error) {
	for {
		e, isNew := c.entry(session)
		if isNew {
			return c.fill(e, find)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-e.ready:
		}
		if time.Now().Before(e.until) {
			return e.found, nil
		}
	}
}

func (c *earlierCache) entry(session int64) (e *earlierEntry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.entries, func(_ int64, e *earlierEntry) bool { return !e.until.IsZero() && !now.Before(e.until) })
	if isNew = c.entries[session] == nil; isNew {
		c.entries[session] = &earlierEntry{ready: make(chan struct{})}
	}
	return c.entries[session], isNew
}

func (c *earlierCache) fill(e *earlierEntry, find func() ([]Earlier, error)) (found []Earlier, err error) {
	const shortest, longest, restFactor = 2 * time.Second, 30 * time.Second, 100
	began := time.Now()
	until := began
	defer func() { // also after a panic
		c.mu.Lock()
		defer c.mu.Unlock()
		e.found, e.until = found, until
		close(e.ready)
	}()
	if found, err = find(); err == nil {
		until = time.Now().Add(min(max(restFactor*time.Since(began), shortest), longest))
	}
	return found, err
}
