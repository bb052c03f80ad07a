package heap

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// node is a node of the walk, with the sums of all that is below it.
type node struct {
	*heapwalk.Node
	parent   *node
	children []*node // heaviest first
	sums
	// separate says that it begins a holder of its own, and is not part of its parent's.
	separate bool
	ours     bool // it is in the tree of diagpipe's memory
}

type sums struct {
	bytes, objects, growth int64
	weight                 int64 // growth or bytes, whichever was asked for
}

func (s *sums) add(t sums, sign int64) {
	s.bytes += sign * t.bytes
	s.objects += sign * t.objects
	s.growth += sign * t.growth
	s.weight += sign * t.weight
}

// weigh makes one tree of the host's memory and one of diagpipe's. Ours grows and shrinks
// with whoever is watching, so it has no place in an answer about growth.
func (r *Report) weigh(roots []*heapwalk.Node, o Options) {
	ours, byGrowth := findOurs(roots, o), r.Seconds > 0
	var side func(nodes []*heapwalk.Node, wantOurs bool) []*node
	side = func(nodes []*heapwalk.Node, wantOurs bool) (weighed []*node) {
		for _, from := range nodes {
			n := node{Node: from, children: side(from.Children, wantOurs), ours: wantOurs}
			if ours[from] == wantOurs {
				n.sums = sums{bytes: from.Bytes, objects: from.Objects, weight: from.Bytes}
				if byGrowth {
					n.growth = from.Bytes - from.PreviousBytes
					n.weight = n.growth
				}
			}
			for _, child := range n.children {
				n.add(child.sums, 1)
			}
			if n.bytes != 0 || n.growth != 0 {
				weighed = append(weighed, new(n))
				for _, child := range n.children {
					child.parent = weighed[len(weighed)-1]
				}
			}
		}
		sortByWeight(weighed)
		return weighed
	}
	r.roots, r.ourRoots = side(roots, false), side(roots, true)

	var own sums
	for _, root := range r.ourRoots {
		own.add(root.sums, 1)
	}
	switch {
	case byGrowth:
		if r.ourRoots = nil; own.growth > leastSeparate {
			r.Limits.Own, r.Limits.OwnGrowth = own.bytes, own.growth
		}
	case own.bytes*20 > r.FoundBytes:
		r.Limits.Own = own.bytes
	}
}

func sortByWeight(nodes []*node) {
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(b.weight, a.weight) })
}

// total returns the weight of the nodes that have any.
func total(nodes []*node) (weight int64) {
	for _, n := range nodes {
		weight += max(n.weight, 0)
	}
	return weight
}

// treeShare is the part of the whole that a branch must have to be in [Report.Tree].
const treeShare = 500

func branches(nodes []*node, least int64) []Branch {
	list := []Branch{}
	for _, n := range nodes {
		if n.weight > least {
			list = append(list, Branch{
				Name: n.label(), Bytes: n.bytes, Objects: n.Objects, GrowthBytes: n.growth,
				User: n.Owner == heapwalk.User, Guessed: n.Guessed, Diagpipe: n.ours, Children: branches(n.children, least),
			})
		}
	}
	return list
}

// nodes yields every node of the host's, each before those below it.
func (r *Report) nodes(yield func(*node) bool) {
	var visit func(*node) bool
	stopped := func(n *node) bool { return !visit(n) }
	visit = func(n *node) bool { return yield(n) && !slices.ContainsFunc(n.children, stopped) }
	_ = slices.ContainsFunc(r.roots, stopped)
}
