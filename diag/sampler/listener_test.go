package sampler

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestThinnerKeepsTheTotal(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		thinner := newThinner(1 + random.IntN(maxHz))
		var given, kept time.Duration
		for range 1000 {
			weight := time.Duration(1 + random.Int64N(int64(2*thinner.period)>>random.IntN(8)))
			given += weight
			kept += thinner.take(weight)
			if (kept - given).Abs() > thinner.period {
				t.Fatalf("with a period of %v, %v is kept of %v", thinner.period, kept, given)
			}
		}
	}
}

func TestThinnerIsFairToThreadsThatTakeTurns(t *testing.T) {
	thinner := newThinner(100)
	var kept [2]time.Duration
	for i := range 100_000 {
		kept[i%2] += thinner.take(time.Millisecond)
	}
	// 5 s is ten standard deviations.
	if (kept[0] - 50*time.Second).Abs() > 5*time.Second {
		t.Errorf("two threads with 50 s each keep %v", kept)
	}
}
