package sampler

import (
	"math/rand/v2"
	"testing"
)

func TestKnownPCsStayRightAndKeepWhatIsHot(t *testing.T) {
	const hot = 0x401000
	var known knownPCs[uintptr]
	asked, random := map[uintptr]int{}, rand.New(rand.NewPCG(1, 2))
	question := func(pc uintptr) uintptr { asked[pc]++; return ^pc }
	for i := range uintptr(100_000) {
		for _, pc := range []uintptr{i * uintptr(random.IntN(50)), hot} {
			if got := known.ask(pc, question); got != ^pc {
				t.Fatalf("the answer for %#x is that for %#x", pc, ^got)
			}
		}
	}
	if asked[hot] != 1 {
		t.Errorf("an address in every sample was worked out %d times", asked[hot])
	}
}
