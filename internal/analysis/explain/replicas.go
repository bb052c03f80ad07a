package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Replicas are services that run the same program. A cause that several of them have is one
// group, and each group says which of the replicas have it.

func programOf(p event.Process) string { return p.Name + " " + p.Module }

// sharedKey is the same for one cause in different recordings, which causeKey is not.
func (e *Explanation) sharedKey() string {
	c := &e.Cause
	key := fmt.Sprintln(c.Kind, c.Pattern, c.Operation)
	if c.At != nil {
		key += c.At.Func
	} else {
		key += e.Request.Name
	}
	if c.Culprit != nil {
		key += " because of " + c.Culprit.Func
	}
	if e.Downstream != nil {
		key += fmt.Sprint(" then ", e.servedQuickly(), e.Downstream.sharedKey())
	}
	return key
}

// mergeReplicas joins the groups that have one cause on different replicas.
func mergeReplicas(groups []*Group, services []ServiceInfo) []*Group {
	programs, replicas := map[string]string{}, map[string][]string{}
	for _, s := range services {
		program := programOf(s.Process)
		programs[s.Name], replicas[program] = program, append(replicas[program], s.Name)
	}
	merged := []*Group{}
	byKey := map[string]*Group{}
	for _, g := range groups {
		service := g.Slowest.Request.Service
		key := fmt.Sprintln(programs[service], g.Minor, g.Slowest.sharedKey())
		g.Services = []string{service}
		if known := byKey[key]; known != nil && !slices.Contains(known.Services, service) {
			known.absorb(g)
			continue
		}
		byKey[key], merged = cmp.Or(byKey[key], g), append(merged, g)
	}
	for _, g := range merged {
		// One program may play several parts. A service that this one called is not its replica.
		all := slices.DeleteFunc(slices.Clone(replicas[programs[g.Services[0]]]), func(name string) bool {
			return !slices.Contains(g.Services, name) && g.Slowest.reaches(name)
		})
		if len(all) > 1 && !g.Minor {
			g.Summary += " " + words.Where(g.Services, all) + "."
		}
	}
	return merged
}

func (e *Explanation) reaches(service string) bool {
	return e != nil && (e.Request.Service == service || e.Downstream.reaches(service))
}

// absorb adds another replica's group. The one with the slower request speaks for both.
func (g *Group) absorb(other *Group) {
	if other.Slowest.Request.Duration > g.Slowest.Request.Duration {
		g.Summary, g.Cause, g.Slowest, g.suspects = other.Summary, other.Cause, other.Slowest, other.suspects
	}
	g.Count, g.Total, g.excess = g.Count+other.Count, g.Total+other.Total, g.excess+other.excess
	g.Requests, g.Culprits = append(g.Requests, other.Requests...), append(g.Culprits, other.Culprits...)
	slices.SortStableFunc(g.Requests, func(a, b *Request) int { return cmp.Compare(b.Duration, a.Duration) })
	g.Routes, g.Services = commonestFirst(g.Requests), append(g.Services, other.Services...)
}
