package gosched

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// switchMeter follows how far goroutine switches have run ahead of an allowed rate. It
// remembers between looks, because one short look at a host that is starved of CPU, or
// that works in bursts, often sees no switch at all.
type switchMeter struct {
	last   switchCount // its time is 0 before the first look
	excess int64       // bytes of trace beyond the rate, of which a second's worth is remembered
	rising bool        // the last look added to the excess
}

// switchCount is [rt.SwitchBytes] at a time, and the CPU time that the process had used by then.
type switchCount struct {
	at, bytes int64
	cpu       time.Duration
}

// busiestWork is the most trace, in bytes for a second of CPU, that goroutines write
// while they do anything besides switching. It is a switch every 4 µs.
const busiestWork = 4 << 20

// look reports whether the switches are over half a second ahead of perSecond. A host that
// does little but switch is allowed as little as an eighth of that: it is slow only for
// lack of CPU, and would outrun the keeper as soon as it got more.
func (m *switchMeter) look(now switchCount, perSecond int64) (tooFast bool) {
	if m.last.at != 0 {
		allowed := time.Duration(now.at-m.last.at).Seconds() * float64(perSecond)
		if now.cpu >= 0 {
			allowed = min(allowed, allowed/8+(now.cpu-m.last.cpu).Seconds()*max(busiestWork, float64(perSecond)))
		}
		more := now.bytes - m.last.bytes - int64(allowed)
		m.excess, m.rising = min(max(m.excess+more, 0), perSecond), more > 0
	}
	m.last = now
	return m.excess > perSecond/2
}

// switchRate is how many bytes of trace a second the limit can afford. Each byte is in the
// recorder and in our copy of it, and the collector lets the heap grow to twice what is live.
func (p *pace) switchRate() int64 { return p.limit / 4 }

// switchesTooFast reports whether goroutines have lately switched faster than the limit
// can trace. It works with the tracer on or off. A large limit has room for any rate.
func (p *pace) switchesTooFast(now int64) bool {
	if p.limit > fastestTrace {
		return false
	}
	return p.switches.look(countSwitches(now), p.switchRate())
}

// skipSwitches leaves out the switches since the last look.
func (p *pace) skipSwitches(now int64) { p.switches.last = countSwitches(now) }

func countSwitches(now int64) switchCount {
	user, system := rt.CPUTime()
	return switchCount{now, rt.SwitchBytes(), user + system}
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
