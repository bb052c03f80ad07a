package gosched

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// switchMeter follows how far goroutine switches have run ahead of an allowed rate. It
// remembers between looks, because one short look at a host that is starved of CPU, or
// that works in bursts, often sees no switch at all.
type switchMeter struct {
	at, bytes int64 // of the last look; at is 0 before the first
	excess    int64 // bytes of trace beyond the rate, of which a second's worth is remembered
}

// look takes the count of [rt.SwitchBytes] at a time, and reports whether the
// switches are over half a second ahead of perSecond.
func (m *switchMeter) look(now, bytes, perSecond int64) (tooFast bool) {
	if m.at != 0 {
		allowed := int64(time.Duration(now-m.at).Seconds() * float64(perSecond))
		m.excess = min(max(m.excess+bytes-m.bytes-allowed, 0), perSecond)
	}
	m.at, m.bytes = now, bytes
	return m.excess > perSecond/2
}

// switchRate is how many bytes of trace a second the limit can afford. Each byte is in the
// recorder and in our copy of it, and the collector lets the heap grow to twice what is live.
func (p *pace) switchRate() int64 { return p.limit / 4 }

// switchesTooFast reports whether goroutines have lately switched faster than the limit
// can trace. It works with the tracer on or off. A large limit has room for any rate.
func (p *pace) switchesTooFast(now int64) bool {
	return p.limit <= fastestTrace && p.switches.look(now, rt.SwitchBytes(), p.switchRate())
}

// checkSwitching refuses to begin a trace that would soon have to rest, since even the
// shortest try takes megabytes. A first start has no past to go by, so it also measures: a
// quick look is enough on most hosts, and a longer one tells a burst from a steady rate.
func (p *pace) checkSwitching() error {
	if p.limit > fastestTrace {
		return nil
	}
	if p.switchesTooFast(rt.Now()) {
		return errOutrun
	}
	for _, look := range []time.Duration{2 * time.Millisecond, 50 * time.Millisecond} {
		began, before := rt.Now(), rt.SwitchBytes()
		time.Sleep(look)
		if float64(rt.SwitchBytes()-before)/time.Duration(rt.Now()-began).Seconds() < float64(p.switchRate()) {
			return nil
		}
	}
	return errOutrun
}
