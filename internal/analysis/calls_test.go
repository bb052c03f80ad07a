package analysis_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// An integration such as an outsider would write.
var (
	outsider = eventpipe.NewProvider("ExplainOutsider")
	messages = eventpipe.NewRequest[struct{}](outsider, "Message", eventpipe.Options{})
	dbCalls  = eventpipe.NewCall[struct{}](outsider, "Call", eventpipe.Options{})
)

func begin(ctx context.Context, kind eventpipe.CallKind, name string) *eventpipe.Span {
	_, span := dbCalls.Start(ctx, eventpipe.Work{Name: name, System: "HatDB", Kind: kind}, struct{}{})
	return span
}

func runStatement(ctx context.Context, statement string, wait func()) {
	defer begin(ctx, eventpipe.RoundTrip, statement).End()
	wait()
}

// serveMessage serves a request of the outsider's, and returns its id.
func serveMessage(w eventpipe.Work, serve func(ctx context.Context)) uint64 {
	ctx, span := messages.Start(context.Background(), w, struct{}{})
	defer span.End()
	serve(ctx)
	return activity.ID(ctx)
}

func TestStatements(t *testing.T) {
	t.Parallel()
	for _, providers := range []string{"@request,@call,go.sched", "@request,@call"} {
		r := newRig(t)
		r.record(providers)
		slow := serveMessage(eventpipe.Work{Name: "statements"}, func(ctx context.Context) {
			runStatement(ctx, "select 1", quickChild)
			runStatement(ctx, "select * from hats", slowChild)
			runStatement(ctx, "select 3", quickChild)
		})
		many := serveMessage(eventpipe.Work{Name: "statements"}, func(ctx context.Context) {
			for range 30 {
				runStatement(ctx, "select size from hats where id = $1", func() { time.Sleep(5 * time.Millisecond) })
			}
		})
		e := r.explain(slow)
		if c := e.Cause; c.Kind != model.InCall || c.Operation != "select * from hats" || c.System != "HatDB" || c.Pattern != "" {
			t.Errorf("with %s: %+v", providers, c)
		}
		if len(e.Calls) != 3 || e.Calls[1].Operation != "select * from hats" || e.Calls[1].Duration < pause || e.Calls[1].Offset <= 0 || !e.Calls[1].At.User {
			t.Errorf("with %s its calls are %+v", providers, e.Calls)
		}
		r.wantText(r.text(many), "ran `select size from hats where id = $1` on HatDB 30 times", "N+1", "(30 times, ")
		if groups := r.report("route=statements").Groups; len(groups) != 2 {
			t.Errorf("with %s there are %d groups", providers, len(groups))
		}
	}
}

// hatPool has one connection.
type hatPool struct {
	name string
	free chan bool
}

func (p hatPool) take(ctx context.Context) (release func()) {
	wait := begin(ctx, eventpipe.PoolWait, p.name)
	select {
	case p.free <- true:
	case <-ctx.Done():
		wait.End()
		return func() {}
	}
	wait.End()
	held := begin(ctx, eventpipe.PoolHold, p.name)
	return func() { held.End(); <-p.free }
}

func hogConnection(ctx context.Context, p hatPool, holding chan<- bool) {
	defer p.take(ctx)()
	holding <- true
	slowChild()
	slowChild()
}

func forgetConnection(ctx context.Context, p hatPool) (release func()) { return p.take(ctx) }

func TestPoolHoldersAreFacts(t *testing.T) {
	t.Parallel()
	r, holding := newRig(t), make(chan bool)
	pool, other := hatPool{"hats", make(chan bool, 1)}, hatPool{"caps", make(chan bool, 1)}
	r.handle("/hats/hog", func(ctx context.Context, _ uint64) { hogConnection(ctx, pool, holding) })
	r.handle("/hats", func(ctx context.Context, _ uint64) { pool.take(ctx)() })
	r.record("@request,@call,go.sched")
	defer other.take(t.Context())() // a bystander, which has another pool's connection for longer
	hog := r.background("/hats/hog")
	<-holding
	victim, holder := r.hit("/hats"), hog()
	e := r.explain(victim)
	if c := e.Cause; c.Kind != model.Pool || c.Guess || c.Culprit == nil || c.Culprit.Request.ID != holder || len(c.Holders) != 1 {
		t.Errorf("%+v", c)
	}
	r.wantText(e.Cause.Summary, "hogConnection (calls_test.go:", "in GET /hats/hog #", "slept in analysis_test.slowChild")
}

func TestLeakedConnection(t *testing.T) {
	t.Parallel()
	r, pool := newRig(t), hatPool{"leaky", make(chan bool, 1)}
	r.record("@request,@call,go.sched")
	var release func()
	leaker := serveMessage(eventpipe.Work{Name: "leak"}, func(ctx context.Context) { release = forgetConnection(ctx, pool) })
	defer release()
	victim := serveMessage(eventpipe.Work{Name: "starve"}, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, pause)
		defer cancel()
		pool.take(ctx)()
	})
	fromFile, err := analysis.ExplainOne(t.Context(), fileSource([]byte(r.get("/trace"))), victim)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range []*render.Explanation{r.explain(victim), fromFile} {
		if c := e.Cause; c.Pattern != rules.Leak || c.Culprit == nil || c.Culprit.Request.ID != leaker {
			t.Errorf("%+v", c)
		}
		r.wantText(e.Cause.Summary, "forgetConnection (calls_test.go:", "never gave it back")
	}
}

// transactional is a database/sql driver whose transactions do nothing.
type transactional struct{ database }

func (d transactional) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d transactional) Begin() (driver.Tx, error)                    { return d, nil }
func (d transactional) Commit() error                                { return nil }
func (d transactional) Rollback() error                              { return nil }

func forgetTransaction(db *sql.DB) (*sql.Tx, error) { return db.BeginTx(context.Background(), nil) }

func TestLeakedTransactionWithoutAnIntegration(t *testing.T) {
	r, db := newRig(t), sql.OpenDB(transactional{})
	defer db.Close()
	db.SetMaxOpenConns(1)
	r.record("@request,go.sched")
	var tx *sql.Tx
	serveMessage(eventpipe.Work{Name: "refund"}, func(context.Context) { tx, _ = forgetTransaction(db) })
	defer func() { _ = tx.Rollback() }()
	// Each download ends a generation, so the leak lies outside those of the victim.
	r.get("/trace")
	r.get("/trace")
	time.Sleep(10 * time.Millisecond)
	r.get("/trace")
	e := r.explain(serveMessage(eventpipe.Work{Name: "balance"}, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, pause)
		defer cancel()
		_ = db.PingContext(ctx)
	}))
	if c := e.Cause; c.Kind != model.Pool || c.Pattern != rules.Leak || !c.Guess {
		t.Errorf("%+v", c)
	}
	r.wantText(e.Cause.Summary, "database/sql pool", "forgetTransaction (calls_test.go:", "in refund #")
}
