package diaghttp

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func timeModeParam() param {
	return param{name: "mode", kind: choiceKind("cpu", "wall"), def: "cpu", summary: "What the samples measure."}
}

func addSamplesRoute() route {
	return route{
		method: http.MethodPost, path: "/sessions/{id}/samples",
		summary: "Take samples for this session's profiles, until 3 s after the last call. The answer is the session that takes them.",
		params:  []param{timeModeParam(), {name: "restart", kind: boolKind(), summary: "Go on even if somebody has just stopped that session."}},
		returns: session.Status{},
		handle: withSession(func(c *call, s *session.Session) error {
			sampler, err := s.Sample(arg[string](c, "mode"), arg[bool](c, "restart"))
			if err != nil {
				return err
			}
			return c.reply(sampler.Status())
		}),
	}
}

// sampleDensity is the weight of a recording's samples over time, without those of idle goroutines.
type sampleDensity struct {
	From    time.Time     `json:"from"` // of the first step
	Step    time.Duration `json:"stepNs"`
	Weights []int64       `json:"weights"`
	Routes  []string      `json:"routes"` // that the samples are labelled with
	Notes   []topicalNote `json:"notes"`
}

const (
	leastDensityStep  = 250 * time.Millisecond
	mostDensitySteps  = 1500
	mostDensityRoutes = 1000
)

func densityRoute() route {
	return route{
		method: http.MethodGet, path: "/samples", summary: "The nanoseconds that the samples weigh in each step of time.",
		params:  append([]param{timeModeParam()}, rangeParams()...),
		returns: sampleDensity{}, handle: serveDensity,
	}
}

func serveDensity(c *call) error {
	src, span, err := c.rangeToReadOnce()
	if err != nil {
		return err
	}
	mode := arg[string](c, "mode")
	r, err := c.read(src.forProfile(mode), event.ReadOptions{Range: span, NeedsStack: event.NoStacks})
	if err != nil {
		return err
	}
	from, to := max(r.Info().Start, 0), src.end.UnixNano()
	if span.To != 0 {
		to = min(to, span.To)
	}
	step := int64(leastDensityStep)
	for (to-from)/step >= mostDensitySteps {
		step *= 2
	}
	from -= from % step // so that bars hold still while time moves
	weights := make([]int64, max(to-from, 0)/step+1)
	routes := map[string]bool{}
	for record, err := range event.Records(r) {
		if err != nil {
			return err
		}
		if !record.Schema.IsSample() || record.Schema.Measure.Name != mode {
			continue
		}
		if route := record.Label(event.RouteLabel); route != "" && len(routes) < mostDensityRoutes {
			routes[route] = true
		}
		if i := (record.When() - from) / step; !profile.IsIdle(record) && i >= 0 && i < int64(len(weights)) {
			weights[i] += max(record.Weight(), 0)
		}
	}
	return c.reply(sampleDensity{
		From: time.Unix(0, from).UTC(), Step: time.Duration(step), Weights: weights,
		Routes: append([]string{}, slices.Sorted(maps.Keys(routes))...), Notes: topical(r.Info().Notes),
	})
}
