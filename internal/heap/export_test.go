package heap

import "github.com/diagpipe/diagpipe/internal/rt/heapwalk"

// Completed finishes r as if a walk had found roots.
func Completed(r Report, roots ...*heapwalk.Node) *Report {
	r.Method = MethodWalk
	r.weigh(roots, Options{})
	r.findLimits(heapwalk.Totals{}, Options{})
	r.finish(Options{})
	return &r
}
