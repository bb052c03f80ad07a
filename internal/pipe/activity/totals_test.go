package activity

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestEveryLatencyLiesInItsBucket(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100000 {
		d := time.Duration(random.Int64N(1 << random.IntN(45)))
		low, high := bucketStart(bucketOf(d)), bucketStart(bucketOf(d)+1)
		if d < low || d >= high || high-low > max(low/split, 1) {
			t.Fatalf("%d is in [%d, %d)", d, low, high)
		}
	}
	if got := bucketOf(1000 * time.Hour); got != buckets-1 {
		t.Errorf("a huge latency is in bucket %d", got)
	}
}
