package trigger

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/query"
)

// detector follows a stream, and says at which records a rule's condition holds.
type detector struct {
	when    *query.Condition
	lasting time.Duration
	applies map[*event.Schema]bool

	// The run of matches that no other event of their type has broken.
	running bool
	since   int64 // the first one's Time
}

func newDetector(rule *Rule) *detector {
	return &detector{when: rule.When, lasting: rule.For, applies: map[*event.Schema]bool{}}
}

// see reports whether the condition holds as of r, and if so when that began.
// Lost events do not break a run: they are likeliest when the rule is needed most.
func (d *detector) see(r *event.Record) (began int64, met bool) {
	if !d.when.Match(r) {
		if d.running && d.concerns(r.Schema) {
			d.running = false
		}
		return 0, false
	}
	began = min(r.When(), r.Time)
	if d.lasting == 0 {
		return began, true
	}
	if !d.running {
		d.running, d.since = true, r.Time
	}
	// A run may go on for hours, and only its last part is news.
	return min(began, r.Time-int64(d.lasting)), r.Time-d.since >= int64(d.lasting)
}

func (d *detector) concerns(s *event.Schema) bool {
	applies, known := d.applies[s]
	if !known {
		applies = d.when.Applies(s)
		d.applies[s] = applies
	}
	return applies
}
