//go:build unix

// Package drivers tests the integrations with the real libraries and servers.
package drivers

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/bookshop/localdb"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

var startServers = sync.OnceValues(localdb.Start)

func TestMain(m *testing.M) {
	if s, err := startServers(); err == nil {
		defer s.Close()
	}
	m.Run()
	stopMariaDB()
}

// servers returns the PostgreSQL and Redis that all tests share. CI installs them, so
// there their absence is a failure.
func servers(t *testing.T) *localdb.Servers {
	t.Helper()
	s, err := startServers()
	if errors.Is(err, localdb.ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
	return s
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// second returns the error of a call that has two results.
func second[T any](_ T, err error) error { return err }

// wantCalls compares the operations and failures of some calls with a list, in any order.
func wantCalls(t *testing.T, events []diagtest.Event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		got = append(got, strings.TrimSuffix(fmt.Sprint(e.Fields["operation"], " ! ", e.Failure), " ! "))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// wantNoSecret fails if a recording has the word "secret" or the servers' password.
func wantNoSecret(t *testing.T, r *diagtest.Recorder) {
	t.Helper()
	for _, e := range r.Events() {
		if text := fmt.Sprint(e.Fields, e.Failure); strings.Contains(text, "secret") || strings.Contains(text, servers(t).Password) {
			t.Errorf("a secret was recorded: %s", text)
		}
	}
}
