package heap

import (
	"reflect"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// ownership tells diagpipe's memory from the host's. Neither is a whole subtree of the walk: the
// host holds our middleware, which holds the host's handler.
type ownership struct {
	program frames.Program
	tracing bool // diagpipe runs the runtime's flight recorder
	sites   map[*heapwalk.Site]frames.Owner
	ours    map[*heapwalk.Node]bool
}

// fewObjects is how many of diagpipe's objects a host keeps by one path just by using diagpipe.
const fewObjects = 16

var walkPackage = reflect.TypeFor[heapwalk.Node]().PkgPath()

// findOurs returns the nodes whose own bytes are diagpipe's.
func findOurs(roots []*heapwalk.Node, o Options) map[*heapwalk.Node]bool {
	s := ownership{o.Program, o.Tracing != nil && o.Tracing(), map[*heapwalk.Site]frames.Owner{}, map[*heapwalk.Node]bool{}}
	var visit func(n *heapwalk.Node, parentIsOurs, hostKeeps bool)
	visit = func(n *heapwalk.Node, parentIsOurs, hostKeeps bool) {
		// A host that piles up our objects, as in contexts or open rows, has a leak of its own.
		// It never has the walk's tables: those took the place of what was freed after the pointer was read.
		ours := s.isOurs(n, parentIsOurs) && (!hostKeeps || n.Objects <= fewObjects || n.Package == walkPackage)
		if ours {
			s.ours[n] = true
		}
		for _, child := range n.Children {
			visit(child, ours, hostKeeps && !ours)
		}
	}
	for _, root := range roots {
		visit(root, false, root.Owner < heapwalk.Ours && root.Kind != SiteRoot)
	}
	return s.ours
}

// isOurs goes by who allocated the objects, then by whose type they have, and then by what holds them.
func (s *ownership) isOurs(n *heapwalk.Node, parentIsOurs bool) bool {
	var all, byUs, byHost int64
	for site, bytes := range n.Sites {
		switch all += bytes; s.allocator(site) {
		case frames.Ours:
			byUs += bytes
		case frames.User, frames.ThirdParty:
			byHost += bytes
		}
	}
	switch {
	case n.Owner == heapwalk.User && !n.Guessed, byHost*2 > all:
		return false
	case n.Owner == heapwalk.Ours, byUs*2 > all, s.tracing && n.Name == "*runtime.profBuf": // the tracer's two, for CPU samples
		return true
	}
	return parentIsOurs && !n.Abstract
}

// allocator says whose code allocated at a site. What the standard library allocates below our
// code is not thereby ours, since we wrap the host's handlers, unless we called its profilers.
func (s *ownership) allocator(site *heapwalk.Site) frames.Owner {
	owner, known := s.sites[site]
	if known {
		return owner
	}
	stack := stackOf(site.PCs)
	i := slices.IndexFunc(stack, func(f event.Frame) bool {
		owner = s.program.Owner(f)
		return owner != frames.Standard && owner != frames.Nobody
	})
	switch {
	case s.tracing && slices.ContainsFunc(stack, func(f event.Frame) bool { return f.Func == "runtime/trace.(*recorder).Write" }):
		owner = frames.Ours
	case owner == frames.Ours && i > 0 && !strings.HasPrefix(stack[i-1].Func, "runtime/"):
		owner = frames.Standard
	}
	s.sites[site] = owner
	return owner
}
