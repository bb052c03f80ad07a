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

// keep says which deaths stay, of a list that has the newest first. They are the latest few and
// the oldest. So that deployments push out no fault, the same goes for the faults by themselves, and for
// whatever else may be the first crash of a loop: the first of each kind and place, and one that ended a long life.
func keep(deaths []*death.Death) []bool {
	first, oldestFault := map[string]int{}, -1
	for i, d := range deaths {
		if first[d.Signature()] = i; !d.IsQuiet() {
			oldestFault = i
		}
	}
	kept := make([]bool, len(deaths))
	var faults, longLived, signatures int
	for i, d := range deaths {
		kept[i] = i < keptLatest || i == len(deaths)-1 || i == oldestFault
		if d.IsQuiet() {
			continue
		}
		if faults < keptLatest {
			kept[i], faults = true, faults+1
		}
		if d.Time.Sub(d.Started) >= longLife && longLived < keptLongLived {
			kept[i], longLived = true, longLived+1
		}
		if first[d.Signature()] == i && signatures < keptSignatures {
			kept[i], signatures = true, signatures+1
		}
	}
	return kept
}
