package model

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// traceListing is what a list takes from the execution trace.
type traceListing struct {
	earlier                  []Earlier
	requests                 []*Request // inferred
	total, streams, inFlight int
}

// listingKey has only a session's start, unless requests are inferred.
type listingKey struct {
	session int64
	span    event.Range
	route   string
	limit   int
}

// listingCache remembers that of running sessions for a while. Parsing the trace is too much for each poll of a list.
type listingCache struct {
	mu      sync.Mutex // guards the map and each entry's until, and is never held for long
	entries map[listingKey]*listingEntry
}

type listingEntry struct {
	ready chan struct{} // closed once found and until are set
	found traceListing
	until time.Time // zero until then; in the past if finding failed
}

var recentListings = listingCache{entries: map[listingKey]*listingEntry{}}

// get returns what find returned lately for a key, or else calls it. Callers that
// come meanwhile wait for that result, for as long as their context lasts.
func (c *listingCache) get(ctx context.Context, key listingKey, find func() (traceListing, error)) (traceListing, error) {
	for {
		e, isNew := c.entry(key)
		if isNew {
			return c.fill(e, find)
		}
		select {
		case <-ctx.Done():
			return traceListing{}, context.Cause(ctx)
		case <-e.ready:
		}
		if time.Now().Before(e.until) {
			return e.found, nil
		}
	}
}

func (c *listingCache) entry(key listingKey) (e *listingEntry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.entries, func(_ listingKey, e *listingEntry) bool { return !e.until.IsZero() && !now.Before(e.until) })
	if isNew = c.entries[key] == nil; isNew {
		c.entries[key] = &listingEntry{ready: make(chan struct{})}
	}
	return c.entries[key], isNew
}

func (c *listingCache) fill(e *listingEntry, find func() (traceListing, error)) (found traceListing, err error) {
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
