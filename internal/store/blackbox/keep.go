package blackbox

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
)

const (
	keptLatest     = 4
	keptLongLived  = 4
	keptSignatures = 8
	// longLife is how long a process lives whose death is no repeat in a crash loop.
	longLife = 10 * time.Minute
)

// keep says which deaths stay, of a list that has the newest first. They are the latest
// few, and whatever may be the first crash of a loop: the oldest of all, the first of each
// kind and place, and one that ended a long life.
func keep(deaths []*death.Death) []bool {
	first := map[string]int{}
	for i, d := range deaths {
		first[d.Signature()] = i
	}
	kept := make([]bool, len(deaths))
	var longLived, signatures int
	for i, d := range deaths {
		kept[i] = i < keptLatest || i == len(deaths)-1
		if d.Time.Sub(d.Started) >= longLife && longLived < keptLongLived {
			kept[i], longLived = true, longLived+1
		}
		if first[d.Signature()] == i && signatures < keptSignatures {
			kept[i], signatures = true, signatures+1
		}
	}
	return kept
}
