package render

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/words"
)

// goroutineChanges tells of the groups that grew or did not move.
func goroutineChanges(c *diff.GoroutineChanges) (sentences []string) {
	const most = 5
	for _, g := range c.Groups[:min(len(c.Groups), most)] {
		switch subject := fmt.Sprintf("%s (%s)", g.At, g.State); {
		case g.Grew:
			sentences = append(sentences, fmt.Sprintf("Goroutines in %s grew from %s to %s%s.", subject, words.Number(g.Before), words.Number(g.After),
				when(g.Unmoved > 0, ", and "+words.Number(g.Unmoved)+" did not move")))
		case g.Stuck:
			sentences = append(sentences, fmt.Sprintf("%s in %s did not move.", words.Count(g.Unmoved, "goroutine"), subject))
		}
	}
	return sentences
}

func (p *page) goroutineChanges(c *diff.GoroutineChanges) {
	p.heading(fmt.Sprintf("Goroutines, from %s to %s.%s", words.Number(c.Before), words.Number(c.After),
		when(c.Followed, " An unmoved one has the same id and stack in both, as an idle one does too.")))
	p.line("%9s %9s %7s %8s  %-13s %s", "before", "after", "change", when(c.Followed, "unmoved"), "state", "where")
	for _, g := range c.Groups {
		p.line("%9s %9s %+7d %8s  %-13s %s%s", words.Number(g.Before), words.Number(g.After), g.After-g.Before, when(c.Followed, words.Number(g.Unmoved)),
			g.State, g.At, bracketed(when(g.Grew, "growing"), when(g.Stuck, "stuck")))
	}
	if c.MoreGroups > 0 {
		p.line("(%s)", words.Count(c.MoreGroups, "more group"))
	}
}
