package gowall

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// The first word of a job's name is no HTTP method.
func TestTraceEngineKeepsAJobsWholeName(t *testing.T) {
	store := session.NewStore(session.Options{NoRuntimeProfiler: true})
	defer store.Close()
	sess, err := store.Start(wallConfig(traceEngine, "500"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []activity.Name{{Route: "Send email"}, {Route: "GET the mail"}, {Method: "GET", Route: "/orders"}} {
		var a activity.Activity
		name.Kind = activity.Request
		a.Begin(t.Context(), &name)
		tracedNap(20 * time.Millisecond)
		a.End(false)
	}
	sess.Stop("stopped")
	cursor := sess.Read(t.Context(), event.ReadOptions{})
	defer cursor.Close()
	routes := map[string]bool{}
	for r, err := range event.Records(cursor) {
		if err != nil {
			t.Fatal(err)
		}
		if r.Schema.IsSample() && slices.ContainsFunc(r.Stack.Frames, func(f event.Frame) bool { return strings.HasSuffix(f.Func, ".tracedNap") }) {
			routes[r.Label(event.RouteLabel)] = true
		}
	}
	if got := slices.Sorted(maps.Keys(routes)); !slices.Equal(got, []string{"/orders", "GET the mail", "Send email"}) {
		t.Errorf("the routes are %q; the notes: %v", got, cursor.Info().Notes)
	}
}
