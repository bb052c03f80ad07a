package eventpipe

import "github.com/diagpipe/diagpipe/internal/pipe/gauge"

// Gauge is a value of the host's, such as the depth of a queue, that go.runtime
// reports with its own counters.
type Gauge struct{ remove func() }

// NewGauge declares a gauge. Its unit is free text, such as "items" or "bytes".
//
// read is called on a goroutine of its own, once an interval for each session of
// go.runtime and never while there is none. Calls never overlap. If one panics or
// hangs, the gauge is reported with an error and nothing else is affected. Of two
// gauges with one provider and name, the later is reported.
func NewGauge(p *Provider, name, unit string, read func() float64) *Gauge {
	if p == nil || p.name == "" || p.refused || read == nil {
		return &Gauge{}
	}
	return &Gauge{gauge.Add(p.name, name, unit, read)}
}

// Close removes the gauge, without waiting for a call of read that is under way.
// It is safe twice.
func (g *Gauge) Close() {
	if g != nil && g.remove != nil {
		g.remove()
	}
}
