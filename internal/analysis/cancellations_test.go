package analysis_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// callUntilCanceled is a call that its peer never answers.
func callUntilCanceled(ctx context.Context) {
	span := begin(ctx, eventpipe.RoundTrip, "insert into audit")
	defer span.End()
	<-ctx.Done()
	span.Fail(ctx.Err())
}

func briefContext(ctx context.Context) context.Context {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	return ctx
}

func TestCancellations(t *testing.T) {
	if !rt.Fast {
		t.Skip("this build does not see which context a line makes")
	}
	deferredAt := "27"
	if rt.Race { // where a deferred call runs at the return
		deferredAt = "28"
	}
	if ranAlone(t) {
		return
	}
	r := newRig(t)
	done := make(chan struct{})
	r.handle("/detach", func(ctx context.Context, _ uint64) {
		go func() { callUntilCanceled(ctx); done <- struct{}{} }()
	})
	r.handle("/early", func(ctx context.Context, _ uint64) { callUntilCanceled(briefContext(ctx)) })
	r.handle("/timeout", func(ctx context.Context, _ uint64) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
		defer cancel()
		runStatement(ctx, "select stock", func() { <-ctx.Done() })
		callUntilCanceled(ctx)
	})
	r.handle("/unseen", func(context.Context, uint64) { callUntilCanceled(briefContext(context.Background())) })
	r.handle("/sound", func(ctx context.Context, _ uint64) { runStatement(ctx, "insert into audit", func() {}) })
	hangUps := make(chan func(), 1)
	r.mux.HandleFunc("GET /left", func(w http.ResponseWriter, req *http.Request) {
		(<-hangUps)()
		callUntilCanceled(req.Context())
		w.WriteHeader(http.StatusInternalServerError)
	})
	leave := func() {
		ctx, cancel := context.WithCancel(t.Context())
		hangUps <- cancel
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.server.URL+"/left", nil)
		if resp, err := r.server.Client().Do(req); err == nil {
			_ = resp.Body.Close()
		}
		eventually(t, "the handler returns", func() bool { return len(hangUps) == 0 && activity.CountInFlight() == 0 })
	}

	for _, c := range []struct {
		name, severity string
		once           func()
		phrases        []string
	}{
		{"handler returned", "warning", func() { r.hit("/detach"); <-done }, []string{"uses a context that ends too soon", "4 calls for GET /detach", "because the handler had returned", "WithoutCancel"}},
		{"deferred cancel", "warning", func() { r.hit("/early") }, []string{"briefContext (cancellations_test.go:" + deferredAt + ") cancelled it", "briefContext (cancellations_test.go:25) made it"}},
		{"timeout", "warning", func() { r.hit("/timeout") }, []string{"because a timeout of", "None of it was left", "1 call to select stock took", "used up before"}},
		{"unseen", "note", func() { r.hit("/unseen") }, []string{"who ended it cannot be told"}},
		{"most clients leave", "note", leave, []string{"4 requests to GET /left", "because the client hung up"}},
		{"a few clients leave", "", func() { leave(); r.load(1, 9, func(int) string { return "/sound" }) }, nil},
	} {
		r.record("@request,@call")
		for range 4 {
			c.once()
		}
		var severities []string
		for _, f := range decode[render.Diagnosis](r, r.get("/diagnose?format=json")).Findings {
			if f.Kind != "slow-requests" { // as on a busy machine
				severities = append(severities, string(f.Severity))
			}
		}
		text := r.get("/diagnose?format=text")
		if t.Log(text); strings.Join(severities, " ") != c.severity {
			t.Errorf("%s gives %q, want %q", c.name, severities, c.severity)
		}
		r.wantText(text, c.phrases...)
	}

	id := r.hit("/early")
	if all := r.explain(id).Canceled; len(all) != 1 || all[0].Reason != "cancel-called" || !strings.HasSuffix(all[0].CanceledAt.String(), ":"+deferredAt+")") {
		t.Errorf("the explanation has %+v", all)
	}
	r.wantText(r.text(id), "Which context ended first", "cancelled it")
}
