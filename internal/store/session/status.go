package session

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Status is a session as the HTTP API shows it.
type Status struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	State string `json:"state"`          // "running" or "stopped"
	Slot  *int   `json:"slot,omitempty"` // while it runs
	// Reason says why it stopped.
	Reason    string           `json:"reason,omitempty"`
	Providers []ProviderStatus `json:"providers"`
	// Taken is what those filters came to, with the roles of the events that they take.
	Taken []event.Taken `json:"taken"`

	Started time.Time `json:"started"`
	Stopped time.Time `json:"stopped,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Oldest is how far back the retained events reach.
	Oldest   time.Time     `json:"oldest"`
	Duration time.Duration `json:"durationNs,omitempty"`
	Idle     time.Duration `json:"idleNs,omitempty"`

	// Offered counts the events that matched. Dropped ones found the buffer full,
	// and evicted ones were collected and later made way for newer ones.
	Offered uint64 `json:"offered"`
	Dropped uint64 `json:"dropped"`
	Evicted uint64 `json:"evicted"`

	Buffer  int64    `json:"bufferBytes"`
	Retain  int64    `json:"retainBytes"`
	Memory  int64    `json:"memoryBytes"` // what it counts for against the limit
	Readers int      `json:"readers"`
	Notes   []string `json:"notes,omitempty"`
}

// ProviderStatus is one of a session's filters, in the form that starts a session.
type ProviderStatus struct {
	Name      string            `json:"name"`
	Keywords  string            `json:"keywords"` // hex; 0x0 means all
	Level     string            `json:"level"`
	Arguments map[string]string `json:"arguments,omitempty"`
}

// Status describes the session. Its counts include all that was written before the call.
func (s *Session) Status() Status {
	s.pipe.Flush()
	c := &s.config
	status := Status{
		ID: s.id, Name: c.Name, Kind: c.Kind, State: "running", Providers: []ProviderStatus{},
		Taken:   append([]event.Taken{}, s.pipe.Taken()...),
		Started: s.wall(s.started), Duration: c.Duration, Idle: c.Idle, Buffer: c.Buffer, Retain: c.Retain,
	}
	if s.isDone() {
		status.State, status.Reason = "stopped", s.reason
		status.Stopped = s.wall(s.ended)
		status.Expires = status.Stopped.Add(s.store.expiry)
	} else {
		status.Slot = new(s.pipe.Slot())
		status.Memory = pipe.MinBuffer
	}
	for _, f := range c.Filters {
		if f.Level == 0 {
			f.Level = event.Verbose
		}
		status.Providers = append(status.Providers, ProviderStatus{f.Name, fmt.Sprintf("%#x", f.Keywords), f.Level.String(), f.Arguments})
	}
	// In this order, so that the parts are never more than the whole.
	status.Evicted, status.Dropped, status.Offered = s.log.evicted.Load(), s.log.dropped.Load(), s.log.offered.Load()
	status.Oldest = s.wall(s.log.head.Load().timeBefore)
	status.Notes = event.Texts(s.currentNotes())

	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Memory += s.log.charged + s.log.bufferBytes.Load() + s.account.Held()
	status.Readers = s.cursors
	return status
}

func (s *Session) wall(monotonic int64) time.Time { return time.Unix(0, monotonic+s.epoch).UTC() }
