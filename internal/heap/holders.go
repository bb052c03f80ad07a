package heap

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/words"
)

const (
	// A part becomes a holder of its own once it has this share of the whole, and this size.
	separateShare, leastSeparate = 50, 64 << 10
	leastHolder                  = 1 << 10
)

// part is a holder in the making.
type part struct {
	top *node
	sums
}

func (r *Report) findHolders(program frames.Program, limit int) {
	for _, roots := range [][]*node{r.roots, r.ourRoots} {
		for _, p := range partsOf(roots) {
			if len(r.Holders) == limit {
				break
			}
			r.Holders = append(r.Holders, r.describe(p, program))
		}
	}
}

// partsOf returns the parts that are worth listing, the heaviest first.
func partsOf(roots []*node) (parts []*part) {
	least := max(total(roots)/separateShare, leastSeparate)
	for _, root := range roots {
		parts = divide(parts, root, least)
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return cmp.Compare(b.weight, a.weight) })
	return slices.DeleteFunc(parts, func(p *part) bool { return p.weight < leastHolder })
}

// divide appends the part that begins at top, and those that are cut from it. A branch is
// cut off if it is large, is not the heaviest, and is one thing, not a field of many.
func divide(parts []*part, top *node, least int64) []*part {
	p := &part{top, top.sums}
	parts = append(parts, p)
	var visit func(n *node)
	visit = func(n *node) {
		for i, child := range n.children {
			switch {
			// Size counts even where weight is growth: what is large and steady is no part of what grows beside it.
			case child.weight < least && child.bytes < least:
			case i > 0 && (child.Objects == 1 || n.isSingle()) && !child.Rest && !n.Collection:
				child.separate = true
				p.add(child.sums, -1)
				parts = divide(parts, child, least)
			default:
				visit(child)
			}
		}
	}
	visit(top)
	return parts
}

func (n *node) isSingle() bool { return n.Objects <= 1 && n.Goroutines <= 1 }

// end follows the heaviest child for as long as that has a third of the weight.
func (p *part) end() *node {
	n := p.top
	for len(n.children) > 0 && n.children[0].weight*3 >= min(n.weight, p.weight) && !n.children[0].Rest {
		n = n.children[0]
	}
	return n
}

func (r *Report) describe(p *part, program frames.Program) Holder {
	end := p.end()
	var path []*node
	for n := end; n != nil; n = n.parent {
		path = append(path, n)
	}
	slices.Reverse(path)
	root := path[0]
	h := Holder{
		Bytes: p.bytes, Objects: end.Objects, TotalObjects: p.objects, GrowthBytes: p.growth,
		Root: root.label(), RootKind: root.Kind, Goroutines: root.Goroutines, AlsoHeldBy: otherOwners(path, p.bytes),
		Diagpipe: root.ours,
	}
	h.Path, h.Guessed = foldPath(path)
	if r.Seconds > 0 {
		h.BytesPerSecond = float64(p.growth) / r.Seconds
	}
	if root.Kind == heapwalk.Stack && p.top == root {
		h.StackBytes = root.Bytes
	}
	// Every allocation is rounded up, so short strings prove nothing.
	if end.StringBytes > 0 && end.StringBytes*4 < end.Bytes && end.Bytes > 64*end.Objects {
		h.StringBytes = end.StringBytes
	}
	if place := cmp.Or(heaviestPlace(end, program), heaviestPlace(p.top, program)); place.Func != "" {
		h.AllocatedAt = new(words.FrameOf(place))
	}
	return h
}

// heaviestPlace returns the line that allocated most of what is at and below top, if any was sampled.
func heaviestPlace(top *node, program frames.Program) (heaviest event.Frame) {
	sites := map[*heapwalk.Site]int64{}
	var visit func(n *node)
	visit = func(n *node) {
		for site, bytes := range n.Sites {
			sites[site] += bytes
		}
		for _, child := range n.children {
			if !child.separate {
				visit(child)
			}
		}
	}
	visit(top)
	places := map[event.Frame]int64{}
	for site, bytes := range sites {
		place := placeOf(program, site.PCs)
		if places[place] += bytes; places[place] > places[heaviest] {
			heaviest = place
		}
	}
	return heaviest
}

// otherOwners names the roots that also reach most of a holder.
func otherOwners(path []*node, bytes int64) []string {
	const most = 3
	owners := map[string]bool{}
	for _, n := range path {
		// Above the holder's own part, another root may reach it only through something shared by all.
		if n.bytes*2 < bytes || n.bytes > bytes*2 {
			continue
		}
		for other, count := range n.Shared {
			if count*2 > n.Watched {
				owners[(&node{Node: other}).label()] = true
			}
		}
	}
	names := slices.Sorted(maps.Keys(owners)) // which puts variables of package main before stacks
	return names[:min(len(names), most)]
}
