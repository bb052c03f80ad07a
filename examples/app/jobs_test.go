package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
)

func TestTheJobFaultIsExplained(t *testing.T) {
	faults := newFaults()
	if err := faults.Set("job"); err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
	defer d.Close()
	server := httptest.NewServer(mux)
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer stop()
	jobs.Go(func() { runJobs(ctx, faults) })

	response, err := http.Get(server.URL + "/debug/diag/explain?seconds=2")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Audit", "Restock", "mutex", "askSupplier"} {
		if !strings.Contains(string(answer), want) {
			t.Errorf("%q is missing from:\n%s", want, answer)
		}
	}
}
