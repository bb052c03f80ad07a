//go:build unix

package drivers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagsql"
	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// A protocol starts a server with one handler, and returns a function that calls it.
type protocol func(t *testing.T, handle func(context.Context) error) (call func(context.Context) error)

func overHTTP(major int, encrypted bool) protocol {
	return func(t *testing.T, handle func(context.Context) error) func(context.Context) error {
		server := httptest.NewUnstartedServer(diag.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor != major {
				t.Errorf("this came over %s", r.Proto)
			}
			if handle(r.Context()) != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})))
		t.Cleanup(server.Close)
		if server.EnableHTTP2 = encrypted; encrypted {
			server.StartTLS()
		} else {
			only := new(http.Protocols)
			only.SetHTTP1(major == 1)
			only.SetUnencryptedHTTP2(major == 2)
			server.Config.Protocols = only
			server.Start()
			server.Client().Transport.(*http.Transport).Protocols = only
		}
		return func(ctx context.Context) error {
			timeout, _ := ctx.Value(clientTimeoutKey{}).(time.Duration)
			client := http.Client{Transport: diag.Transport(server.Client().Transport), Timeout: timeout}
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			return second(io.Copy(io.Discard, resp.Body))
		}
	}
}

type clientTimeoutKey struct{}

func overGRPC(t *testing.T, handle func(context.Context) error) func(context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(grpc.StatsHandler(diaggrpc.ServerHandler()),
		grpc.UnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
			return new(pb.HealthCheckResponse), handle(ctx)
		}))
	pb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(diaggrpc.ClientHandler()))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(ctx context.Context) error {
		return second(pb.NewHealthClient(conn).Check(ctx, new(pb.HealthCheckRequest)))
	}
}

// A peer never answers. begun returns once it has the call.
type peer func(t *testing.T) (call func(context.Context) error, begun func())

func silent(over protocol) peer {
	return func(t *testing.T) (func(context.Context) error, func()) {
		reached := make(chan struct{})
		return over(t, func(context.Context) error {
			close(reached)
			<-t.Context().Done()
			return nil
		}), func() { <-reached }
	}
}

var sleeps atomic.Int64

func sleepingPostgres(t *testing.T) (func(context.Context) error, func()) {
	db, err := diagsql.Open("pgx", servers(t).PostgresURL)
	check(t, err, db.Ping())
	t.Cleanup(func() { db.Close() })
	query := fmt.Sprintf("select pg_sleep(30), %d", sleeps.Add(1))
	return func(ctx context.Context) error { return second(db.ExecContext(ctx, query)) }, func() {
		for n := 0; n == 0 && db.QueryRow("select count(*) from pg_stat_activity where query = $1", query).Scan(&n) == nil; {
			time.Sleep(time.Millisecond)
		}
	}
}

// scene is what a handler has to work with.
type scene struct {
	call   func(context.Context) error
	begun  func()
	hangUp func()
}

func hangsUp(ctx context.Context, s scene) error {
	go func() { s.begun(); s.hangUp() }()
	ctx, cancel := context.WithTimeout(ctx, time.Hour) // which is not to blame
	defer cancel()
	return s.call(ctx)
}

func returnsFirst(ctx context.Context, s scene) error {
	go func() { _ = s.call(ctx) }()
	s.begun()
	return nil
}

func defersCancel(ctx context.Context, s scene) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	go func() { _ = s.call(ctx) }()
	s.begun()
	return nil
}

func siblingFails(ctx context.Context, s scene) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.call(ctx) })
	group.Go(func() error { s.begun(); return errors.New("out of stock, password=secret") })
	return group.Wait()
}

func outlivesGroup(ctx context.Context, s scene) error {
	group, ctx := errgroup.WithContext(ctx)
	go func() { _ = s.call(ctx) }()
	s.begun()
	return group.Wait()
}

const shortTimeout = 400 * time.Millisecond

var lookups = eventpipe.NewCall[struct{}](eventpipe.NewProvider("Stock"), "Lookup", eventpipe.Options{})

func timesOut(ctx context.Context, s scene) error {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	for range 2 {
		_, span := lookups.Start(ctx, eventpipe.Work{Name: "look up"}, struct{}{})
		time.Sleep(10 * time.Millisecond)
		span.End()
	}
	return s.call(ctx)
}

func clientTimesOut(ctx context.Context, s scene) error {
	return s.call(context.WithValue(ctx, clientTimeoutKey{}, 50*time.Millisecond))
}

// cancellationOf waits for a cancellation that matches, and returns its fields.
func cancellationOf(r *diagtest.Recorder, matches func(fields map[string]any) bool) map[string]any {
	for n := 0; ; {
		events := r.Wait(n+1, "go.context/Canceled")
		for _, e := range events[n:] {
			if matches(e.Fields) {
				return e.Fields
			}
		}
		n = len(events)
	}
}

func wantFields(t *testing.T, fields map[string]any, want string) {
	t.Helper()
	var got strings.Builder
	for name, value := range fields {
		fmt.Fprintf(&got, " %s=%s ", name, strings.TrimPrefix(fmt.Sprint(value), "github.com/diagpipe/diagpipe/e2e/drivers."))
	}
	for part := range strings.SplitSeq(want, ", ") {
		if !strings.Contains(got.String(), " "+part+" ") {
			t.Errorf("want %s in%s", part, &got)
		}
	}
}

func TestWhoCancelled(t *testing.T) {
	protocols := map[string]protocol{"HTTP1": overHTTP(1, false), "HTTP2": overHTTP(2, true), "h2c": overHTTP(2, false), "gRPC": overGRPC}
	peers := map[string]peer{"HTTP1": silent(protocols["HTTP1"]), "HTTP2": silent(protocols["HTTP2"]), "gRPC": silent(overGRPC), "SQL": sleepingPostgres}
	for _, way := range []struct {
		handle func(context.Context, scene) error
		reason string
		want   string
	}{
		{hangsUp, "client-hung-up", "madeFunc="},
		{returnsFirst, "handler-returned", "madeFunc="},
		{defersCancel, "cancel-called", "madeFunc=defersCancel, canceledFunc=defersCancel"},
		{siblingFails, "sibling-failed", "madeFunc=siblingFails, cause=out of stock,"},
		{outlivesGroup, "group-finished", "madeFunc=outlivesGroup, canceledFunc=outlivesGroup"},
		{timesOut, "timeout", "madeFunc=timesOut, spentOn=look up, spentCalls=2"},
		{clientTimesOut, "client-timeout", "madeFunc="},
	} {
		t.Run(way.reason, func(t *testing.T) {
			r := diagtest.Record(t, "@call")
			var cases sync.WaitGroup
			for from, serve := range protocols {
				for to, start := range peers {
					if way.reason == "client-timeout" && !strings.HasPrefix(to, "HTTP") {
						continue
					}
					cases.Go(func() {
						t.Run(from+" to "+to, func(t *testing.T) {
							ctx, hangUp := context.WithCancel(t.Context())
							defer hangUp()
							call, begun := start(t)
							failed := make(chan error, 1)
							s := scene{func(ctx context.Context) error { err := call(ctx); failed <- err; return err }, begun, hangUp}
							_ = serve(t, func(ctx context.Context) error {
								diag.SetRoute(ctx, t.Name())
								return way.handle(ctx, s)
							})(ctx)
							err := <-failed
							if code := status.Code(err); code != codes.Canceled && code != codes.DeadlineExceeded && !errors.Is(err, context.Canceled) &&
								!errors.Is(err, context.DeadlineExceeded) && !strings.Contains(fmt.Sprint(err), "out of stock, password=secret") {
								t.Errorf("the call returned %v", err)
							}
							got := cancellationOf(r, func(f map[string]any) bool { return strings.HasSuffix(f["route"].(string), t.Name()) })
							wantFields(t, got, "reason="+way.reason+", guess=false, "+way.want)
						})
					})
				}
			}
			cases.Wait()
			wantNoSecret(t, r)
		})
	}
}

func TestWhoCancelledAnRPC(t *testing.T) {
	r := diagtest.Record(t, "grpc")
	ctx, hangUp := context.WithCancel(t.Context())
	_ = overGRPC(t, func(ctx context.Context) error {
		hangUp()
		<-ctx.Done()
		return ctx.Err()
	})(ctx)
	wantFields(t, cancellationOf(r, func(f map[string]any) bool { return f["call"] == "" }), "reason=client-hung-up, guess=true")
	// The client's own context was made outside any request, so nothing saw it.
	wantFields(t, cancellationOf(r, func(f map[string]any) bool { return f["call"] != "" }), "reason=unknown")
}

func TestWhoCancelledWhereNoDriverFails(t *testing.T) {
	db, err := diagsql.Open("pgx", servers(t).PostgresURL)
	check(t, err)
	defer db.Close()
	isCall := func(f map[string]any) bool { return f["call"] != "" }

	t.Run("before the statement", func(t *testing.T) {
		r, served := diagtest.Record(t, "@call"), make(chan context.Context, 1)
		check(t, overHTTP(2, true)(t, func(ctx context.Context) error { served <- ctx; return nil })(t.Context()))
		ctx := <-served
		<-ctx.Done()
		if _, err := db.ExecContext(context.WithValue(ctx, clientTimeoutKey{}, 0), "select 1"); err != context.Canceled { //nolint:errorlint // the very value
			t.Errorf("the statement returned %v", err)
		}
		wantFields(t, cancellationOf(r, isCall), "reason=handler-returned, call=database/sql, guess=false")
	})
	t.Run("before its rows are read", func(t *testing.T) {
		r := diagtest.Record(t, "@call")
		check(t, overHTTP(1, false)(t, func(ctx context.Context) error {
			rows, err := queryBriefly(ctx, db)
			if err != nil {
				return err
			}
			defer rows.Close()
			wantFields(t, cancellationOf(r, isCall), "reason=cancel-called, canceledFunc=queryBriefly, early=true, guess=false")
			return rows.Err()
		})(t.Context()))
	})
}

func queryBriefly(ctx context.Context, db *sql.DB) (*sql.Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	return db.QueryContext(ctx, "select 1")
}
