package rules

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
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
		if peer != "" && share < 1.0/mostSites { // it visits many, as a crawler or a prober does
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
	return steady && !leaks && kept < c.Made/2 && float64(c.Made) >= threshold.ChurnPerSecond*max(watched, threshold.ChurnWatch).Seconds() &&
		float64(c.Made) >= threshold.ChurnShare*float64(c.Calls)
}

// knowsWhoConnects reports whether churn would have been seen.
func (f *Facts) knowsWhoConnects() bool {
	return !f.Descriptors.MayChurn() || f.Census.Watched.Length() >= threshold.ShortestWatch
}

// Peers is where some calls that get no answer may lead.
type Peers struct {
	// Names has the likeliest first.
	Names []string
	// Seen says that the calls' own line was seen to connect there. Otherwise they are only the peers that have fallen silent.
	Seen bool
	// Connecting says that the first does not even accept connections.
	Connecting bool
}

// peersOf finds the peer of the calls that a finding tells of, where those wait for a
// goroutine that has the socket, as HTTP's and gRPC's do.
func (f *Facts) peersOf(finding *Finding) (peers Peers) {
	stack, waiting := finding.busyIn, int64(0)
	if g, ok := finding.Fault.(Growing); ok {
		stack = g.Stack
	}
	if stack == nil || !stack.IsUsers() || stack.Has(frames.SocketRead|frames.SocketWrite) || stack.AtPool ||
		!stack.Has(frames.HTTPCall) && stack.Library.System != frames.SystemGRPC {
		return peers
	}
	for _, g := range f.Goroutines {
		if g.Stack.Place == stack.Place && (g.Stuck || g.Rise != nil) {
			waiting += g.Count()
		}
	}
	for _, s := range f.Descriptors.Sites {
		if peer, share := s.Peer(); s.Way == model.DialsTCP && slices.Contains(stack.Frames, s.Stack.Place) && share >= threshold.ClearPeer {
			return Peers{Names: []string{peer}, Seen: true}
		}
	}
	if waiting == 0 {
		return peers
	}
	// Who sent last is not always plain: the kernel's clock is coarse, and TLS and HTTP/2 answer by themselves.
	for _, count := range []func(event.DescriptorGroup) int64{
		func(g event.DescriptorGroup) int64 { return g.Unanswered },
		func(g event.DescriptorGroup) int64 { return g.Quiet },
	} {
		silent := slices.DeleteFunc(slices.Clone(f.Descriptors.Groups), func(g *model.DescriptorGroup) bool {
			return g.Target.Inbound || count(g.Now) == 0 || g.Target.Name == event.ManyNames ||
				g.State != event.StateConnected && g.State != event.StateConnecting ||
				stack.Has(frames.AwaitsResponse) && g.Now.Quiet < waiting/2 // in HTTP/1 each call has a connection
		})
		// A process that calls itself has the same calls waiting twice over.
		if slices.ContainsFunc(silent, func(g *model.DescriptorGroup) bool { return !f.isOwn(g) }) {
			silent = slices.DeleteFunc(silent, f.isOwn)
		}
		distance := func(g *model.DescriptorGroup) int64 { return max(count(g.Now)-waiting, waiting-count(g.Now)) }
		slices.SortStableFunc(silent, func(a, b *model.DescriptorGroup) int { return cmp.Compare(distance(a), distance(b)) })
		for _, g := range silent[:min(len(silent), mostSites)] {
			if !slices.Contains(peers.Names, g.Target.Name) {
				peers.Names = append(peers.Names, g.Target.Name)
			}
		}
		if len(silent) > 0 {
			peers.Connecting = silent[0].State == event.StateConnecting
			break
		}
	}
	return peers
}

// isOwn reports whether a group's peer is a listener of the process itself.
func (f *Facts) isOwn(g *model.DescriptorGroup) bool {
	peer, _ := netip.ParseAddrPort(g.Target.Name)
	own := event.DescriptorTarget{Kind: event.DescriptorTCP, Name: ":" + strconv.Itoa(int(peer.Port())), Inbound: true}
	return peer.Addr().IsLoopback() && slices.ContainsFunc(f.Descriptors.Groups, func(l *model.DescriptorGroup) bool { return l.Target == own })
}
