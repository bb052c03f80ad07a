package sampler

import (
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Status describes the process's CPU sampling.
func Status(pipe.Key) pipe.SamplerStatus {
	s := pipe.SamplerStatus{
		Mode: "none", Thread: "none", Policy: "none",
		Engines: []pipe.EngineStatus{}, Fallbacks: []pipe.Fallback{},
		Samples: totals.samples.Load(), LostSamples: totals.lost.Load(),
	}
	process.Lock()
	defer process.Unlock()
	describeThread(&s)
	for _, k := range kinds {
		if f := running(k); f != nil {
			s.Engines = append(s.Engines, f.status())
		}
	}
	if len(s.Engines) > 0 {
		s.Mode, s.Engine, s.Hz = "cpu", s.Engines[0].Name, s.Engines[0].Hz
	}
	for _, l := range process.listeners {
		fallbacks := l.passedOver
		if l.lostEngine != nil {
			fallbacks = append([]pipe.Fallback{*l.lostEngine}, fallbacks...)
		}
		for _, fallback := range fallbacks {
			if !slices.Contains(s.Fallbacks, fallback) {
				s.Fallbacks = append(s.Fallbacks, fallback)
			}
		}
	}
	return s
}

func (f *feed) status() pipe.EngineStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return pipe.EngineStatus{
		Name: f.kind.name, Hz: f.hz, AchievedHz: math.Round(f.taken.hz()*10) / 10,
		Sessions: len(f.listeners), Caveat: f.caveatText,
	}
}

// EndThread ends the sampling thread now, and waits for it, unless a session still
// uses it. A server calls it once it has stopped its sessions.
func EndThread(pipe.Key) { endParkedThread() }
