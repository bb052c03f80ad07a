package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file chooses the lines to blame for a leak of descriptors.

// waysTo lists, for each kind, the ways of leaking it. The one whose evidence says the most comes first.
var waysTo = map[event.DescriptorKind][]model.Way{
	event.DescriptorFile: {model.OpensFile, model.HoldsPooled, model.Queries},
	event.DescriptorPipe: {model.OpensFile},
	event.DescriptorTCP:  {model.GetsResponse, model.HoldsPooled, model.DialsHTTP, model.Queries, model.DialsTCP},
	event.DescriptorUnix: {model.GetsResponse, model.HoldsPooled, model.DialsHTTP, model.Queries, model.DialsOther},
	event.DescriptorUDP:  {model.DialsOther},
}

const mostSites = 3

// sitesFor returns the lines that could have left about so many of a leak's descriptors open.
func (f *Facts) sitesFor(l *DescriptorLeak, leaked float64) (best []*model.OpenSite) {
	ways := waysTo[l.Target.Kind]
	if l.Target.Inbound {
		ways = []model.Way{model.TakesClient}
	}
	var bestMatch float64
	for _, way := range ways {
		if sites := f.sitesOfWay(way, l, leaked); sites != nil && f.match(sites[0], l) > threshold.BetterMatch*bestMatch {
			best, bestMatch = sites, f.match(sites[0], l)
		}
	}
	return best
}

func (f *Facts) sitesOfWay(way model.Way, l *DescriptorLeak, leaked float64) (sites []*model.OpenSite) {
	var kept float64
	fit := map[*model.OpenSite]float64{}
	for _, s := range f.Descriptors.Sites {
		if s.Way != way || s.Kept == 0 || !s.Stack.Place.User {
			continue
		}
		if match := f.match(s, l); match >= threshold.LeastMatch {
			sites, kept, fit[s] = append(sites, s), kept+float64(s.Kept), match*accountsFor(s, leaked)
		}
	}
	// What became of net/http's connections is known from their goroutines, unless they were upgraded.
	if byHTTP := func(s *model.OpenSite) bool { return s.Stack.Has(frames.HTTPCall) }; way == model.DialsTCP {
		if others := slices.DeleteFunc(slices.Clone(sites), byHTTP); len(others) > 0 {
			sites = others
		}
	}
	if sites == nil || kept < threshold.Of(threshold.SitesShare, leaked) {
		return nil
	}
	slices.SortStableFunc(sites, func(a, b *model.OpenSite) int { return cmp.Compare(fit[b], fit[a]) })
	best := fit[sites[0]]
	sites = slices.DeleteFunc(sites[:min(len(sites), mostSites)], func(s *model.OpenSite) bool { return fit[s] < threshold.RivalMatch*best })
	if way == model.OpensFile {
		return f.inTheRightMode(sites, l.Groups[0])
	}
	return sites
}

// accountsFor ranks the sites of one way by their counts.
func accountsFor(s *model.OpenSite, leaked float64) float64 {
	switch kept := float64(s.Kept); s.Way {
	case model.Queries: // a busy line is often the last by chance
		return kept * kept / float64(max(s.Count, s.Kept))
	case model.GetsResponse, model.HoldsPooled:
		return kept
	default: // a line whose files another goroutine closes seems to keep them all
		return min(kept, leaked) / max(kept, leaked)
	}
}

// match says how likely a site's descriptors are to lead where a leak's do, from 0 to 1.
func (f *Facts) match(s *model.OpenSite, l *DescriptorLeak) float64 {
	switch {
	case s.Way == model.OpensFile && s.Stack.Has(frames.OpensPipe) != (l.Target.Kind == event.DescriptorPipe):
		return 0
	case l.Target.Kind != event.DescriptorTCP || l.Target.Inbound || l.Target.Name == event.ManyNames:
		return 1
	case s.Way == model.Queries, s.Way == model.HoldsPooled: // any line may have made a pool's connections
		seen, most := false, 0.0
		for _, dial := range f.Descriptors.Sites {
			share := dial.ShareOf(l.Target.Name)
			seen = seen || share > 0
			if dial.Stack.Has(frames.TakesSQLConnection) || s.Way == model.HoldsPooled && !dial.Stack.Has(frames.HTTPCall) && dial.Stack.Library.Name != "" {
				most = max(most, share)
			}
		}
		if seen {
			return most
		}
		return threshold.UnseenMatch
	}
	match := threshold.UnseenMatch
	if len(s.Peers) > 0 {
		match = s.ShareOf(l.Target.Name)
	}
	var open, unread int64
	for _, g := range l.Groups {
		open, unread = open+g.Now.Open, unread+g.Now.Unread
	}
	// net/http reads whatever comes on an idle connection, and closes its own on goroutines that cannot be followed.
	if s.Way == model.DialsHTTP && unread > open/2 || s.Way == model.DialsTCP && s.Stack.Has(frames.HTTPCall) {
		match *= threshold.UnlikelyMatch
	}
	return match
}

// inTheRightMode mends a wrong pairing. A function that opens one file to read and one to write, and
// closes only one, may have had its close counted for the other.
func (f *Facts) inTheRightMode(sites []*model.OpenSite, leaked *model.DescriptorGroup) []*model.OpenSite {
	other := frames.OpensToRead
	if strings.HasPrefix(leaked.State, event.StateRead) {
		other = frames.OpensToWrite
	}
	var right, beside []*model.OpenSite
	for _, s := range sites {
		if !s.Stack.Has(other) {
			right = append(right, s)
		} else if i := slices.IndexFunc(f.Descriptors.Sites, func(b *model.OpenSite) bool {
			return b.Way == s.Way && b.Count > 0 && b.Stack.Place.Func == s.Stack.Place.Func && !b.Stack.Has(other)
		}); i >= 0 {
			beside = append(beside, f.Descriptors.Sites[i])
		}
	}
	return append(right, beside...)
}
