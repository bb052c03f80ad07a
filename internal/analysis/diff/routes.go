package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

const maxRoutes = 2000

// routeSums is the requests of one route.
type routeSums struct {
	count, failed int64
	// Durations are judged twice. Their logarithms show that the usual request has changed,
	// whatever a few outliers did, and the plain values that a minority has.
	plain, logs moments
}

// moments gives a mean and its variance, by Welford's method.
type moments struct{ n, mean, squares float64 }

func (m *moments) add(x float64) {
	m.n++
	step := x - m.mean
	m.mean += step / m.n
	m.squares += step * (x - m.mean)
}

func (m *moments) varianceOfMean() float64 { return m.squares / max(m.n-1, 1) / max(m.n, 1) }

func (rec *Recording) addRequest(r *event.Record) {
	w := r.Work()
	if w.Stream { // it is long on purpose
		return
	}
	rec.Requests++
	name := rec.keys.Of(&w)
	if rec.routes[name] == nil && len(rec.routes) >= maxRoutes {
		name = model.OtherWork
	}
	sums := rec.routes[name]
	if sums == nil {
		sums = &routeSums{}
		rec.routes[name] = sums
	}
	sums.count++
	if model.Failed(r.Failure, w.Status) {
		sums.failed++
	}
	sums.plain.add(float64(r.Duration))
	sums.logs.add(math.Log(float64(max(r.Duration, 1))))
}

// RouteChange is the change of one route. One that a recording lacks has no requests there.
type RouteChange struct {
	Route          string `json:"route"`
	RequestsBefore int64  `json:"requestsBefore"`
	RequestsAfter  int64  `json:"requestsAfter"`
	// Mean is the mean duration, and Typical the geometric mean, which outliers hardly move.
	Mean    Change `json:"meanNs"`
	Typical Change `json:"typicalNs"`
	// Failed is the share of its requests that failed.
	Failed Change `json:"failed"`
}

// Significant reports whether its time or its failures changed.
func (c *RouteChange) Significant() bool {
	return c.Mean.Significant || c.Typical.Significant || c.Failed.Significant
}

// Judged reports whether both recordings have enough of its requests.
func (c *RouteChange) Judged() bool {
	return min(c.RequestsBefore, c.RequestsAfter) >= threshold.ComparedRequests
}

// compareRoutes puts significant changes first, failures before times, and then those that
// added or saved the most time in all.
func compareRoutes(a, b map[model.WorkKey]*routeSums) []RouteChange {
	var changes []RouteChange
	for _, name := range keysOfBoth(a, b) {
		before, after := cmp.Or(a[name], new(routeSums)), cmp.Or(b[name], new(routeSums))
		na, nb := float64(max(before.count, 1)), float64(max(after.count, 1))
		typical := func(s *routeSums) float64 { return math.Exp(s.logs.mean) * min(s.logs.n, 1) }
		failing := float64(before.failed+after.failed) / (na + nb)
		c := RouteChange{
			Route: name.String(), RequestsBefore: before.count, RequestsAfter: after.count,
			Mean:    newChange(before.plain.mean, after.plain.mean, before.plain.varianceOfMean()+after.plain.varianceOfMean()),
			Typical: newChange(typical(before), typical(after), typical(before)*typical(after)*(before.logs.varianceOfMean()+after.logs.varianceOfMean())),
			Failed:  newChange(float64(before.failed)/na, float64(after.failed)/nb, failing*(1-failing)*(1/na+1/nb)),
		}
		c.Failed.Significant = c.Failed.Significant && c.Judged()
		for _, took := range []*Change{&c.Mean, &c.Typical} {
			took.Significant = took.Significant && c.Judged() && took.Size() >= float64(threshold.ComparedTime)
		}
		changes = append(changes, c)
	}
	added := func(c RouteChange) float64 { return c.Mean.Size() * float64(min(c.RequestsBefore, c.RequestsAfter)) }
	slices.SortStableFunc(changes, func(x, y RouteChange) int {
		return cmp.Or(model.CompareBools(y.Failed.Significant, x.Failed.Significant), model.CompareBools(y.Significant(), x.Significant()),
			model.CompareBools(!y.inBoth(), !x.inBoth()), cmp.Compare(added(y), added(x)))
	})
	return changes
}

func (c *RouteChange) inBoth() bool { return c.RequestsBefore > 0 && c.RequestsAfter > 0 }
