package profile

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// IsIdle reports whether a sample is of goroutines that only waited.
func IsIdle(r *event.Record) bool { return r.IntField("idle", event.KindBool) != 0 }

// levelBudget bounds the bytes of the sites that Levels remembers.
const levelBudget = 16 << 20

// Levels turns samples of any measure into amounts that add up. For a measure that is a
// level it remembers the last sample of each site. The zero value is ready.
type Levels struct {
	memory.Meter
	last    map[int64]level
	skipped int64 // samples of sites that there was no room for
}

type level struct{ count, weight int64 }

// Change returns what a sample adds to the count and to the weight of a sum.
func (l *Levels) Change(r *event.Record) (count, weight int64) {
	now := level{r.IntField("objects", event.KindInt64), max(0, r.Weight())}
	if !r.Schema.Measure.IsLevel() {
		return max(1, now.count), now.weight
	}
	site := r.IntField("site", event.KindUint64)
	before, known := l.last[site]
	if !known {
		if !l.Within(levelBudget) {
			l.skipped++
			return 0, 0
		}
		l.Used += memory.EntrySize
	}
	if l.last == nil {
		l.last = map[int64]level{}
	}
	l.last[site] = now
	return now.count - before.count, now.weight - before.weight
}
