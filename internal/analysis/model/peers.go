package model

import (
	"maps"
	"slices"
	"time"
)

// This file ties the lines that connect, which the trace has, to peers, which only the kernel
// has. A connection that was seen when it was new was made by one of the lines that connected
// in the moment before.

// peerSighting is a connection that appeared within an interval.
type peerSighting struct {
	Interval
	peer string
}

// dial is one call of connect.
type dial struct {
	at   int64
	site *OpenSite
}

// Peer returns where most of the site's connections lead, and its [OpenSite.ShareOf]. It is "" if none was seen.
func (s *OpenSite) Peer() (peer string, share float64) {
	for _, name := range slices.Sorted(maps.Keys(s.Peers)) {
		if s.Peers[name] > s.Peers[peer] {
			peer = name
		}
	}
	return peer, s.ShareOf(peer)
}

// ShareOf returns the part of the site's connections that lead to a peer, of those that were seen.
func (s *OpenSite) ShareOf(peer string) float64 {
	return s.Peers[peer] / max(s.peerTotal, 1e-9)
}

func (s *OpenSite) setPeer(r *room, peer string, connections float64) {
	if before := s.Peers[peer]; put(r, &s.Peers, peer, connections) {
		s.peerTotal += connections - before
	}
}

// dialSlack is how long the trace's record of a call may come before its effect.
const dialSlack = int64(500 * time.Microsecond)

// dialed keeps a call of connect if a sighting may be of its connection.
func (o *openerSearch) dialed(site *OpenSite) {
	for o.passed < len(o.sightings) && o.sightings[o.passed].To < o.Now {
		o.passed++
	}
	if o.passed < len(o.sightings) && o.sightings[o.passed].From-dialSlack <= o.Now {
		push(o.room, &o.dials, dial{o.Now, site})
	}
}

// findPeers fills in the sites' peers. A sighting is first shared evenly by the lines that could have made
// it. Each further round shares it by what the round before found, so that clear cases settle the others.
// Lines that always connect at the same moment keep even shares.
func (o *openerSearch) findPeers() {
	const rounds = 16
	type pair struct {
		site *OpenSite
		peer string
	}
	for round := range rounds {
		weight := func(s *OpenSite, peer string) float64 {
			if round == 0 {
				return 1
			}
			return s.ShareOf(peer)
		}
		var shares map[pair]float64
		dials := o.dials
		for _, seen := range o.sightings {
			for len(dials) > 0 && dials[0].at < seen.From-dialSlack {
				dials = dials[1:]
			}
			n, all := 0, 0.0
			for ; n < len(dials) && dials[n].at <= seen.To; n++ {
				all += weight(dials[n].site, seen.peer)
			}
			for _, d := range dials[:n] {
				key := pair{d.site, seen.peer}
				put(o.room, &shares, key, shares[key]+weight(d.site, seen.peer)/max(all, 1e-9))
			}
		}
		for key, share := range shares {
			key.site.setPeer(o.room, key.peer, share)
			remove(o.room, shares, key)
		}
	}
}

// sharePeers counts, for a site, one connection that was made from a stack.
func (o *openerSearch) sharePeers(dialer *Stack, site *OpenSite) {
	if dialer == nil {
		return
	}
	if from := o.sites[siteKey{DialsTCP, dialer.Path}]; from != nil {
		for peer := range from.Peers {
			site.setPeer(o.room, peer, site.Peers[peer]+from.ShareOf(peer))
		}
	}
}
