package gosched

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// traceClock dates generations by rt.Now.
//
// It goes by their monotonic clock, since the wall clock may be set at any time. That
// clock and rt.Now differ by a constant, which is found once through the wall clock.
type traceClock struct {
	offset int64 // from the trace's monotonic clock to rt.Now
	known  bool
}

// learn takes the clocks of a generation, and clockOrigin from before and after it began.
// If those differ the wall clock was set meanwhile, and it will learn again.
func (c *traceClock) learn(began gotrace.Clocks, before, after int64) {
	if !c.known {
		c.offset = began.Unix - after - began.Monotonic
		c.known = time.Duration(after-before).Abs() < time.Millisecond
	}
}

func (c *traceClock) date(began gotrace.Clocks) int64 { return began.Monotonic + c.offset }

// clockOrigin returns what to add to rt.Now to get Unix nanoseconds.
func clockOrigin() (origin int64) {
	// The thread may lose its CPU between two readings, so take the closest pair.
	for try, best := 0, int64(0); try < 3; try++ {
		before := rt.Now()
		unix := time.Now().UnixNano()
		if gap := rt.Now() - before; try == 0 || gap < best {
			origin, best = unix-before-gap/2, gap
		}
	}
	return origin
}
