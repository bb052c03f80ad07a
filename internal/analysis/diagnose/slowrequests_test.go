package diagnose

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/death"
)

func TestARequestIsNotSlowForBeingInFlightAtADeath(t *testing.T) {
	for _, c := range []struct {
		name     string
		cause    explain.Kind
		inFlight bool
		want     int
	}{
		{"in flight, and not traced", explain.Unknown, true, 0},
		{"in flight, and waiting for a lock", explain.Lock, true, 1},
		{"ended", explain.Unknown, false, 1},
	} {
		r := &explain.Request{Route: "/news", Duration: time.Second, InFlight: c.inFlight}
		g := &explain.Group{Cause: explain.Cause{Kind: c.cause}, Requests: []*explain.Request{r}, Slowest: &explain.Explanation{Request: r}}
		f := &facts{death: &death.Death{}, goroutines: &goroutines.Report{}, explained: &explain.Report{Groups: []*explain.Group{g}}}
		if found, _ := checkSlowRequests(f); len(found) != c.want {
			t.Errorf("%s: there are %d findings", c.name, len(found))
		}
	}
}
