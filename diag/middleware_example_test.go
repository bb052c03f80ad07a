package diag_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/diagpipe/diagpipe/diag"
)

func ExampleMiddleware() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("order", r.PathValue("id")) // recorded under the route /orders/{id}
	})
	handler := diag.Middleware(mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/7", nil))
	// Output: order 7
}

func ExampleNewMiddleware() {
	mux := http.NewServeMux()
	record := diag.NewMiddleware(diag.RecordQuery(), diag.RecordHeaders("X-Request-Id"))
	handler := record(mux)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/search?q=hat", nil))
	fmt.Println(w.Code)
	// Output: 404
}

func ExampleSetRoute() {
	handler := diag.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if id, ok := strings.CutPrefix(r.URL.Path, "/orders/"); ok {
			diag.SetRoute(r.Context(), "/orders/:id")
			fmt.Println("order", id)
		}
	}))

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/7", nil))
	// Output: order 7
}

func ExampleTransport() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	client := &http.Client{Transport: diag.Transport(http.DefaultTransport)}
	resp, err := client.Get(server.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	_, _ = io.Copy(os.Stdout, resp.Body)
	_ = resp.Body.Close()
	// Output: 404 page not found
}

func ExampleLogHandler() {
	replace := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "password" || a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	text := slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: replace})
	logger := slog.New(diag.LogHandler(text, diag.ReplaceLogAttr(replace)))

	logger.Debug("only a session of go.log::debug sees this")
	logger.Info("signed in", "user", "ann", "password", "hunter2")
	// Output: level=INFO msg="signed in" user=ann
}
