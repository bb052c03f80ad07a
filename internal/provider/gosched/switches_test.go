package gosched

import (
	"testing"
	"time"
)

func TestSwitchesAreJudgedOverTime(t *testing.T) {
	const perSecond, step = 1000, second / 10
	for name, c := range map[string]struct {
		steps []int64 // bytes in each tenth of a second
		want  bool
	}{
		"steady, at the rate":       {[]int64{100, 100, 100, 100, 100, 100, 100, 100}, false},
		"steady, at twice the rate": {[]int64{200, 200, 200, 200, 200, 200}, true},
		"a small burst":             {[]int64{500}, false},
		"between large bursts":      {[]int64{2000, 0, 0, 2000, 0, 0}, true},
		"a burst after a calm":      {[]int64{0, 0, 0, 0, 0, 0, 0, 0, 700}, true},
		"half a second after":       {[]int64{1 << 30, 0, 0, 0, 0, 0}, false},
	} {
		var m switchMeter
		now := switchCount{at: second, bytes: 1 << 40} // earlier switches do not count
		got := m.look(now, perSecond)
		for _, more := range c.steps {
			now = switchCount{now.at + step, now.bytes + more, now.cpu + time.Duration(step)}
			got = m.look(now, perSecond)
		}
		if got != c.want {
			t.Errorf("%s: too fast is %v", name, got)
		}
	}
}

func TestAStarvedHostIsJudgedByTheCPUThatItGot(t *testing.T) {
	const perSecond = 2 << 20
	for cpu, want := range map[time.Duration]bool{50 * time.Millisecond: true, time.Second: false} {
		var m switchMeter
		m.look(switchCount{at: second}, perSecond)
		if got := m.look(switchCount{2 * second, perSecond, cpu}, perSecond); got != want {
			t.Errorf("with %v of CPU: too fast is %v", cpu, got)
		}
	}
}
