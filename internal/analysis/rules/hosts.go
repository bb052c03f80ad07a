package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
)

// Shared is one thing as one or more hosts have it. Items has each host's, and Hosts their
// places in the list that was merged. The worst comes first in both.
type Shared[T any] struct {
	Items []T
	Hosts []int
}

// Merge joins the items of different hosts that have the same key. One host's items are never
// joined with each other, nor is one whose key is "". isWorse may be nil.
func Merge[T any](byHost [][]T, key func(host int, item T) string, isWorse func(a, b T) bool) (all []*Shared[T]) {
	type occurrence struct {
		key string
		n   int
	}
	known := map[occurrence]*Shared[T]{}
	for host, items := range byHost {
		seen := map[string]int{}
		for _, item := range items {
			k := key(host, item)
			seen[k]++
			s := known[occurrence{k, seen[k]}]
			if s == nil || k == "" {
				s = &Shared[T]{}
				known[occurrence{k, seen[k]}], all = s, append(all, s)
			}
			at := len(s.Items)
			if at > 0 && isWorse != nil && isWorse(item, s.Items[0]) {
				at = 0
			}
			s.Items, s.Hosts = slices.Insert(s.Items, at, item), slices.Insert(s.Hosts, at, host)
		}
	}
	return all
}

// ProgramName is the same for replicas: services that run the same program.
func (f *Facts) ProgramName() string { return f.Info.Process.Name + " " + f.Info.Process.Module }

// MergeSlow returns the slow groups of several services, worst first. A cause that replicas
// share is one group, which the one with the slowest request stands for.
func MergeSlow(services []*Result) (merged []*SlowGroup) {
	var byService [][]*SlowGroup
	for _, s := range services {
		byService = append(byService, s.Slow)
	}
	key := func(service int, g *SlowGroup) string {
		if g.Minor {
			return services[service].ProgramName() + g.Key.Shared() + " minor"
		}
		return services[service].ProgramName() + g.Key.Shared()
	}
	for _, shared := range Merge(byService, key, func(a, b *SlowGroup) bool { return a.Request.Duration > b.Request.Duration }) {
		g := *shared.Items[0]
		g.Services = []string{g.Request.Service}
		for _, other := range shared.Items[1:] {
			g.Total, g.excess, g.Services = g.Total+other.Total, g.excess+other.excess, append(g.Services, other.Request.Service)
			g.Requests, g.Blamed = slices.Concat(g.Requests, other.Requests), slices.Concat(g.Blamed, other.Blamed)
		}
		slices.SortStableFunc(g.Requests, func(a, b *model.Request) int { return cmp.Compare(b.Duration, a.Duration) })
		merged = append(merged, &g)
	}
	rank(merged)
	return merged
}

// Reaches reports whether the request was served by a service, or its slow call led there.
func (e *Explanation) Reaches(service string) bool {
	return e != nil && (e.Request.Service == service || e.Downstream.Reaches(service))
}
