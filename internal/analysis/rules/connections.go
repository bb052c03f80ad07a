package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Churn is connections to one peer that are made again and again.
type Churn struct {
	// Peer is "" if none of them was seen while it was open.
	Peer string
	// Sites made them, the busiest first.
	Sites []*model.OpenSite
	// Made is how many there were while the trace watched. Calls is how many HTTP/1 calls those lines made.
	Made, Calls int64
}

func churningConnections(f *Facts) (found []*Finding) {
	for _, c := range f.frequentConnections() {
		share := 1.0
		if c.Peer != "" {
			_, share = c.Sites[0].Peer()
		}
		at := c.Sites[0].Stack.Place
		found = append(found, &Finding{
			Severity: Warning, Basis: Traced, Key: CauseKey{Culprit: at.Func}, Fault: c, At: at, Culprits: culpritsAt(c.Sites, share < threshold.ClearPeer),
		})
	}
	return found
}

// frequentConnections returns the connections that were made steadily and often, and were not kept.
func (f *Facts) frequentConnections() []Churn {
	var all []Churn
	for _, s := range f.Descriptors.Sites {
		if s.Way != model.DialsTCP || s.Count == 0 {
			continue
		}
		peer, share := s.Peer()
		if peer != "" && share < threshold.MainPeer {
			continue
		}
		i := slices.IndexFunc(all, func(c Churn) bool { return c.Peer == peer && peer != "" })
		if i < 0 {
			i, all = len(all), append(all, Churn{Peer: peer})
		}
		all[i].Sites, all[i].Made = append(all[i].Sites, s), all[i].Made+s.Count
		for _, calls := range f.Descriptors.Sites {
			if calls.Way == model.GetsResponse && calls.Stack.Path == s.Stack.Path {
				all[i].Calls += calls.Count
			}
		}
	}
	all = slices.DeleteFunc(all, func(c Churn) bool { return !f.churns(c) })
	for i, c := range all {
		slices.SortStableFunc(c.Sites, func(a, b *model.OpenSite) int { return cmp.Compare(b.Count, a.Count) })
		all[i].Sites = c.Sites[:min(len(c.Sites), mostSites)]
	}
	slices.SortStableFunc(all, func(a, b Churn) int { return cmp.Compare(b.Made, a.Made) })
	return all
}

func (f *Facts) churns(c Churn) bool {
	watched := f.Census.Watched.Length()
	steady := slices.ContainsFunc(c.Sites, func(s *model.OpenSite) bool { return float64(s.Active) >= threshold.ChurnActive*float64(watched) })
	var kept int64
	for _, g := range f.Descriptors.Groups {
		if g.Target.Kind == event.DescriptorTCP && !g.Target.Inbound && (c.Peer == "" || g.Target.Name == c.Peer) {
			kept += g.Sizes.Change()
		}
	}
	leaks := slices.ContainsFunc(f.Leaks, func(l *DescriptorLeak) bool {
		return l.Target.Name == c.Peer && c.Peer != "" || slices.ContainsFunc(l.Sites, func(s *model.OpenSite) bool { return s.Stack.Path == c.Sites[0].Stack.Path })
	})
	// A call that is given up takes its connection with it, and then the thing to tell is why it was.
	var givenUp int64
	for _, g := range f.Cancellations.Groups {
		if g.First.Call != "" && slices.ContainsFunc(c.Sites, func(s *model.OpenSite) bool { return s.Stack.Place == g.First.At }) {
			givenUp += int64(g.Count - g.Early)
		}
	}
	return steady && !leaks && kept+givenUp < c.Made/2 && float64(c.Made) >= threshold.ChurnPerSecond*max(watched, threshold.ChurnWatch).Seconds() &&
		float64(c.Made) >= threshold.ChurnShare*float64(c.Calls)
}

// knowsWhoConnects reports whether churn would have been seen.
func (f *Facts) knowsWhoConnects() bool {
	return !f.Descriptors.MayChurn() || f.Census.Watched.Length() >= threshold.ShortestWatch
}
