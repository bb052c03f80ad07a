package drivers

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/diagpipe/diagpipe/diag"
)

// wantOneFinding does something 25 times a second, and checks what a diagnosis says of descriptors, connections and goroutines.
func wantOneFinding(t *testing.T, kind, culprit string, do func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("/work", func(http.ResponseWriter, *http.Request) { do() })
	defer diag.Mount(mux, diag.WithToken("descriptors")).Close()
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	get := func(path string) []byte {
		req, _ := http.NewRequest(http.MethodGet, server.URL+path, nil)
		req.Header.Set("Authorization", "Bearer descriptors")
		resp, err := server.Client().Do(req)
		if err != nil {
			t.Error(err)
			return nil
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return body
	}
	ctx, stop := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	underWay := make(chan struct{})
	asking.Go(func() {
		tick := time.Tick(40 * time.Millisecond)
		for n := 0; ctx.Err() == nil && n < 95; n++ { // PostgreSQL takes 100 connections
			if get("/work"); n == 15 {
				close(underWay)
			}
			<-tick
		}
	})
	<-underWay
	answer := get("/debug/diag/diagnose?seconds=2.5&format=json")
	stop()
	asking.Wait()

	var diagnosis struct {
		Findings []struct {
			Kind, Summary string
			Culprits      []struct{ Func string }
		}
	}
	check(t, json.Unmarshal(answer, &diagnosis))
	told := 0
	for _, f := range diagnosis.Findings {
		if f.Kind != "descriptors" && f.Kind != "connection-churn" && f.Kind != "goroutine-growth" {
			continue
		}
		t.Log(f.Summary)
		if told++; f.Kind != kind || len(f.Culprits) == 0 || !strings.HasSuffix(f.Culprits[0].Func, culprit) {
			t.Errorf("a finding of the kind %s blames %v", f.Kind, f.Culprits)
		}
	}
	if told != 1 {
		t.Errorf("it is told %d times", told)
	}
}

func countRows(db *sql.DB) {
	if rows, err := db.Query("SELECT 1"); err == nil {
		defer rows.Close()
		for rows.Next() {
		}
		_ = rows.Err()
	}
}

func anyRow(ctx context.Context, db *sql.DB) bool {
	rows, err := db.QueryContext(ctx, "SELECT 1 UNION SELECT 2") //nolint:rowserrcheck,sqlclosecheck // the planted fault
	return err == nil && rows.Next()
}

func TestRowsLeftOpenAreBlamedAndNotWhoConnects(t *testing.T) {
	// database/sql watches rows only if their context can end.
	for name, ctx := range map[string]context.Context{"pgx": context.Background(), "mysql": context.Background(), "sqlite": t.Context()} {
		t.Run(name, func(t *testing.T) {
			db, err := sql.Open(name, dataSource(t, name))
			check(t, err)
			defer db.Close()
			wantOneFinding(t, "descriptors", "anyRow", func() {
				countRows(db)
				anyRow(ctx, db)
			})
		})
	}
}

func pingWithOwnClient(t *testing.T, options redis.Options) {
	client := redis.NewClient(&options)
	client.Ping(t.Context())
	t.Cleanup(func() { client.Close() })
}

func TestARedisClientForEachCall(t *testing.T) {
	options, err := redis.ParseURL(servers(t).RedisURL)
	check(t, err)
	wantOneFinding(t, "descriptors", "pingWithOwnClient", func() { pingWithOwnClient(t, *options) })
}

func checkWithOwnClient(ctx context.Context, address string) *grpc.ClientConn {
	conn, _ := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	_, _ = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return conn
}

func TestAGRPCClientForEachCall(t *testing.T) {
	listener, server := httptest.NewUnstartedServer(nil).Listener, grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // it serves until Stop
	defer server.Stop()
	t.Run("kept", func(t *testing.T) {
		wantOneFinding(t, "descriptors", "checkWithOwnClient", func() {
			conn := checkWithOwnClient(t.Context(), listener.Addr().String())
			t.Cleanup(func() { conn.Close() })
		})
	})
	t.Run("closed", func(t *testing.T) {
		wantOneFinding(t, "connection-churn", "checkWithOwnClient", func() { checkWithOwnClient(t.Context(), listener.Addr().String()).Close() })
	})
}

func fetchWithOwnTransport(t *testing.T, server *httptest.Server) {
	transport := server.Client().Transport.(*http.Transport).Clone()
	t.Cleanup(transport.CloseIdleConnections)
	if resp, err := (&http.Client{Transport: transport}).Get(server.URL); err == nil {
		resp.Body.Close()
	}
}

func TestATransportForEachCallOverHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	wantOneFinding(t, "descriptors", "fetchWithOwnTransport", func() { fetchWithOwnTransport(t, server) })
}
