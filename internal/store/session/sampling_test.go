package session

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

func TestASamplerThatHasRunItsTimeIsFollowedByAnother(t *testing.T) {
	usual := samplerConfigs[event.MeasureCPU.Name]
	defer func() { samplerConfigs[event.MeasureCPU.Name] = usual }()
	brief := usual
	brief.provider, brief.duration = "Ticks", time.Millisecond
	samplerConfigs[event.MeasureCPU.Name] = brief

	st := newStore(t, 0)
	s := start(t, st, Config{})
	for range maxSamplers + 2 {
		sampler, err := s.Sample(event.MeasureCPU.Name, false)
		if err != nil {
			t.Fatal(err)
		}
		<-sampler.Done()
	}
	if got := len(st.List()); got != 1+maxSamplers {
		t.Errorf("%d sessions are kept, want the one and %d samplers", got, maxSamplers)
	}
}
