package gosched

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Gap is a stretch that the trace lacks. Its times are by rt.Now.
type Gap struct {
	// To is 0 while the gap lasts. It is then told again, with the same From.
	From, To int64
	Why      error
}

// mostGapsListed is how many of the latest gaps a note gives the times of.
const mostGapsListed = 8

// Gaps collects gaps for a note. The zero value is empty.
type Gaps struct {
	latest  []Gap
	earlier int // how many came before those
	reasons []string
}

// Add takes a gap, or a later word on the last one.
func (gs *Gaps) Add(g Gap) {
	if why := g.Why.Error(); !slices.Contains(gs.reasons, why) && len(gs.reasons) < 3 {
		gs.reasons = append(gs.reasons, why)
	}
	switch n := len(gs.latest); {
	case n > 0 && (gs.latest[n-1].To == 0 || gs.latest[n-1].To >= g.From):
		gs.latest[n-1].To = g.To
	case n == mostGapsListed:
		gs.latest, gs.earlier = append(slices.Delete(gs.latest, 0, 1), g), gs.earlier+1
	default:
		gs.latest = append(gs.latest, g)
	}
}

// Describe goes on from an opening with the causes and the times. epoch is the Unix time at which rt.Now was 0.
func (gs *Gaps) Describe(opening string, epoch int64) string {
	clock := func(at int64) string { return time.Unix(0, at+epoch).UTC().Format("15:04:05.000") }
	var stretches []string
	if gs.earlier > 0 {
		stretches = append(stretches, fmt.Sprintf("%d earlier", gs.earlier))
	}
	for _, g := range gs.latest {
		if g.To == 0 {
			stretches = append(stretches, "from "+clock(g.From)+" on")
		} else {
			stretches = append(stretches, clock(g.From)+" to "+clock(g.To))
		}
	}
	return fmt.Sprintf("%s: %s. The missing stretches, in UTC: %s.", opening, strings.Join(gs.reasons, "; and "), strings.Join(stretches, ", "))
}
