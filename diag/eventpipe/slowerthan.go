package eventpipe

import (
	"math/bits"
	"strings"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Every provider of requests or calls takes this argument.
var slowerThanArgument = pipe.Argument{Name: "slowerThan", Summary: "Record only what takes longer than this, such as 100ms."}

// noThreshold is less than any duration.
const noThreshold = -1

// thresholds holds, for one event, the slowerThan of each slot's session.
type thresholds [pipe.Slots]atomic.Int64

func (t *thresholds) set(slot int, d time.Duration) { t[slot].Store(int64(d)) }

// slotsFor returns the slots that take a run of d that lasted so long.
func (d *declaration) slotsFor(length time.Duration) uint64 {
	slots := d.mask.Load()
	if slots == 0 || d.slowerThan == nil {
		return slots
	}
	for rest := slots; rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(rest); int64(length) <= d.slowerThan[i].Load() {
			slots &^= 1 << i
		}
	}
	return slots
}

// thresholdOf returns the slowerThan of the last filter that has one and selects s.
func thresholdOf(filters []pipe.Filter, s *event.Schema) time.Duration {
	threshold := time.Duration(noThreshold)
	for _, f := range filters {
		if d, given, _ := slowerThanIn(f); given && parse.Selects(f, s) {
			threshold = d
		}
	}
	return threshold
}

func slowerThanIn(f pipe.Filter) (d time.Duration, given bool, err error) {
	for key, text := range f.Arguments {
		if strings.EqualFold(key, slowerThanArgument.Name) {
			if d, err = parse.Duration(text); err != nil {
				return 0, false, fault.Invalid.Errorf("%s's slowerThan: %w", f.Name, err)
			}
			return d, true, nil
		}
	}
	return 0, false, nil
}
