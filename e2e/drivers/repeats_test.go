//go:build unix

package drivers

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
)

// All that joins otelsql's spans is their context, which these goroutines share.
func TestStatementsSideBySideKeepTheirCount(t *testing.T) {
	const goroutines, runs = 4, 25
	db, _ := openStack(t, "otelsql mysql")
	db.SetMaxOpenConns(goroutines)
	db.SetMaxIdleConns(goroutines)
	var want []string
	calls := recordJob(t, func(ctx context.Context) {
		var wg sync.WaitGroup
		for i := range goroutines {
			statement := fmt.Sprintf("select ? as column_%c", 'a'+i)
			want = append(want, slices.Repeat([]string{statement}, runs)...)
			wg.Go(func() {
				for range runs {
					if err := db.QueryRowContext(ctx, statement, 1).Scan(new(int)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
	for _, e := range calls {
		if e.Fields["operation"] == "connect" {
			want = append(want, "connect")
		}
	}
	wantCalls(t, calls, want...)
}

func TestRepeatsOnMySQLAreExplainedByTheirStatement(t *testing.T) {
	for _, stack := range []string{"diagsql mysql", "otelsql mysql"} {
		db, _ := openStack(t, stack)
		check(t, db.Ping())
		mux := http.NewServeMux()
		mux.HandleFunc("GET /stock", func(_ http.ResponseWriter, r *http.Request) {
			for i := range 60 {
				_ = db.QueryRowContext(r.Context(), "select sleep(0.002) + ?", i).Scan(new(int))
			}
		})
		diagnostics := diag.Mount(mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
		server := httptest.NewServer(diag.Middleware(mux))
		ask := func(method, target string) (body, location string) {
			request, err := http.NewRequest(method, server.URL+target, nil)
			check(t, err)
			response, err := server.Client().Do(request)
			check(t, err)
			text, err := io.ReadAll(response.Body)
			check(t, err, response.Body.Close())
			return string(text), response.Header.Get("Location")
		}
		_, session := ask("POST", "/debug/diag/sessions?providers=@request,@call,go.sched")
		session = path.Join("/debug/diag", session)
		ask("GET", "/stock")
		ask("POST", session+"/stop")
		answer, _ := ask("GET", session+"/explain")
		if answer = strings.Join(strings.Fields(answer), " "); !strings.Contains(answer, "select sleep(?) + ?") || strings.Contains(answer, "prepare select") {
			t.Errorf("%s: %s", stack, answer)
		}
		server.Close()
		diagnostics.Close()
	}
}
