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
		if g.Stack.Path == stack.Path && (g.Stuck || g.Rise != nil) {
			waiting += g.Count()
		}
	}
	silent := f.silentPeers(stack, waiting)
	for _, s := range f.Descriptors.Sites {
		peer, share := s.Peer()
		fits := waiting == 0 || slices.ContainsFunc(silent, func(g *model.DescriptorGroup) bool { return g.Target.Name == peer })
		if s.Way == model.DialsTCP && hasCallers(stack, s.Stack) && fits && share >= threshold.ClearPeer {
			return Peers{Names: []string{peer}, Seen: true}
		}
	}
	if waiting == 0 || len(silent) == 0 {
		return peers
	}
	// Who sent last is not always plain: the kernel's clock is coarse, and TLS and HTTP/2 answer by themselves.
	// And a process that calls itself has the same calls waiting twice over.
	plain := func(g *model.DescriptorGroup) bool { return g.Now.Unanswered > 0 && !f.isOwn(g) }
	if slices.ContainsFunc(silent, plain) {
		silent = slices.DeleteFunc(silent, func(g *model.DescriptorGroup) bool { return !plain(g) })
	}
	if !stack.Has(frames.AwaitsResponse) {
		waiting = 1 // they share a connection
	}
	distance := func(g *model.DescriptorGroup) int64 {
		n := cmp.Or(g.Now.Unanswered, g.Now.Quiet)
		return max(n-waiting, waiting-n)
	}
	slices.SortStableFunc(silent, func(a, b *model.DescriptorGroup) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), model.CompareBools(b.Now.Unanswered > 0, a.Now.Unanswered > 0))
	})
	for _, g := range silent[:min(len(silent), mostSites)] {
		if !slices.Contains(peers.Names, g.Target.Name) {
			peers.Names = append(peers.Names, g.Target.Name)
		}
	}
	peers.Connecting = silent[0].State == event.StateConnecting
	return peers
}

// hasCallers reports whether the user's part of a stack ends in all of another's. A helper may call
// many peers, so one line in common is not enough.
func hasCallers(stack, other *model.Stack) bool {
	users := func(s *model.Stack) []model.Frame {
		return slices.DeleteFunc(slices.Clone(s.Frames), func(f model.Frame) bool { return !f.User })
	}
	all, end := users(stack), users(other)
	return len(end) > 0 && slices.Equal(all[max(len(all)-len(end), 0):], end)
}

// silentPeers returns the groups of outbound connections that some calls at a stack could be waiting on.
func (f *Facts) silentPeers(stack *model.Stack, waiting int64) []*model.DescriptorGroup {
	return slices.DeleteFunc(slices.Clone(f.Descriptors.Groups), func(g *model.DescriptorGroup) bool {
		return g.Target.Inbound || g.Now.Quiet == 0 || g.Target.Name == event.ManyNames ||
			g.State != event.StateConnected && (g.State != event.StateConnecting || stack.Has(frames.AwaitsResponse)) ||
			stack.Has(frames.AwaitsResponse) && g.Now.Open < waiting/2 // in HTTP/1 each call has a connection
	})
}

// isOwn reports whether a group's peer is a listener of the process itself.
func (f *Facts) isOwn(g *model.DescriptorGroup) bool {
	peer, _ := netip.ParseAddrPort(g.Target.Name)
	own := event.DescriptorTarget{Kind: event.DescriptorTCP, Name: ":" + strconv.Itoa(int(peer.Port())), Inbound: true}
	return peer.Addr().IsLoopback() && slices.ContainsFunc(f.Descriptors.Groups, func(l *model.DescriptorGroup) bool { return l.Target == own })
}
