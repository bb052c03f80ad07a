package blackbox

import (
	"testing"
	"time"
)

// TestAllowance plays ten minutes of services whose events and trace come at steady rates.
func TestAllowance(t *testing.T) {
	for _, c := range []struct {
		name               string
		events, trace      int64 // bytes a second
		leastOn, mostOn    float64
		leastKept, mostOut float64 // of the trace that was taken; MB a minute
	}{
		{"quiet", 50_000, 200_000, 1, 1, 1, 15},
		{"busy", 450_000, 700_000, 0.1, 0.25, 0.9, 36.5},
		{"flooded", 900_000, 2_000_000, 0.05, 0.1, 0, 54.5},
	} {
		const ticks = int(10 * time.Minute / traceEvery)
		now := time.Unix(0, 0)
		a := newAllowance(now)
		var on int
		var pending, taken, kept int64
		for tick := range ticks {
			now = now.Add(traceEvery)
			a.spend(c.events / 2)
			if !a.resting {
				on, pending = on+1, pending+c.trace/2
			}
			a.update(now)
			for tick%4 == 0 && pending > 0 { // a round brings the generations of two seconds
				size := min(pending, c.trace)
				if pending, taken = pending-size, taken+size; a.admits(size) {
					a.spend(size)
					kept += size
				}
			}
		}
		share, written := float64(on)/float64(ticks), float64(c.events*600+kept)/10/1e6
		if share < c.leastOn || share > c.mostOn || float64(kept) < c.leastKept*float64(taken) || written > c.mostOut {
			t.Errorf("%s: on for %.2f of the time, kept %d of %d bytes, wrote %.1f MB a minute", c.name, share, kept, taken, written)
		}
	}
}
