package gosched

import "testing"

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
		now, bytes := int64(second), int64(1<<40) // earlier switches do not count
		got := m.look(now, bytes, perSecond)
		for _, more := range c.steps {
			now, bytes = now+step, bytes+more
			got = m.look(now, bytes, perSecond)
		}
		if got != c.want {
			t.Errorf("%s: too fast is %v", name, got)
		}
	}
}
