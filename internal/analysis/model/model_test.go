package model

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

var statements = map[string]Statement{
	"select a from public.Hats where id = $1":                {Table: "hats"},
	"SELECT * FROM \"hats\" h FOR UPDATE SKIP LOCKED":        {Table: "hats", locks: someRows},
	"-- name: update caps\nUPDATE ONLY hats SET n = ?":       {Table: "hats", locks: someRows},
	"with c as (select id from caps) delete from hats":       {Table: "hats", locks: someRows},
	"insert into hats(a) values (?) on conflict do update x": {Table: "hats", locks: someRows},
	"/* x */ lock table hats in access exclusive mode":       {Table: "hats", locks: wholeTable},
	"commit": {},
	"update": {},
}

func TestParseStatement(t *testing.T) {
	for text, want := range statements {
		if want.Text = text; *ParseStatement(text) != want {
			t.Errorf("got %+v, want %+v", *ParseStatement(text), want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range statements {
		f.Add(text)
	}
	f.Add("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	f.Fuzz(func(t *testing.T, text string) {
		if st := ParseStatement(text); st.Blocks(st) != (st.Table != "" && st.locks != noLock) {
			t.Errorf("%+v", st)
		}
		if id, err := ParseTraceID(text); err == nil && (len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "") {
			t.Errorf("%q gives the trace id %q", text, id)
		}
	})
}

func TestWorkKeys(t *testing.T) {
	var keys WorkKeys
	for w, want := range map[event.Work]string{
		{Method: "GET", Route: "/orders/{id}", Path: "/orders/7"}:        "GET /orders/{id}",
		{Method: "PROPFIND", Route: "/dav/"}:                             "PROPFIND /dav/",
		{System: "gRPC", Route: "/shop.Stock/Get"}:                       "/shop.Stock/Get",
		{Route: "Send email"}:                                            "Send email",
		{Method: "GET", Path: "/v2/oauth2/7"}:                            "GET /v2/oauth2/*",
		{Method: "GET", Path: "/files/3f2a9c41-77aa/raw"}:                "GET /files/*/raw",
		{Method: "GET", Path: "/a/b/c/d/e/f"}:                            "GET /a/b/c/d/*",
		{Method: "GET", Route: "/", Path: "/users/7"}:                    "GET /users/*",
		{Method: "GET", Route: "/*", Path: "/carts/7"}:                   "GET /carts/*",
		{Method: "GET", Route: "/{rest...}", Path: "/shops/7"}:           "GET /shops/*",
		{Method: "GET", Route: "/{user}/{rest...}", Path: "/ann/7"}:      "GET /{user}/{rest...}",
		{Method: "GET", Path: "/"}:                                       "GET /",
		{Method: strings.Repeat("M", 99), Path: strings.Repeat("x", 99)}: "* /*",
	} {
		key := keys.Of(&w)
		if key.String() != want {
			t.Errorf("%+v has the key %q, want %q", w, key, want)
		}
		if q := (Query{Route: key.Name}); !q.onRoute(&w, w.Name()) && w.Method != strings.Repeat("M", 99) {
			t.Errorf("the route %q does not find %+v", key.Name, w)
		}
	}
}

func TestClientsCannotMakeManyKeys(t *testing.T) {
	var keys WorkKeys
	early := event.Work{Method: "POST", Path: "/orders/pay"}
	want, paths, methods := keys.Of(&early), map[string]bool{}, map[string]bool{}
	word := func(n int) string { return string([]byte{byte('a' + n%26), byte('a' + n/26%26)}) }
	for i := range 20_000 {
		key := keys.Of(&event.Work{Method: fmt.Sprint("M", i), Path: "/" + word(i%7) + "/" + word(i/7) + "/" + word(i/3) + "/" + word(i)})
		paths[key.Name], methods[key.Method] = true, true
	}
	if len(paths) > 2*maxShapes || len(methods) > maxRareMethods+1 || keys.Of(&early) != want {
		t.Errorf("%d shapes and %d methods, and %v became %v", len(paths), len(methods), want, keys.Of(&early))
	}
}

func TestPercentile(t *testing.T) {
	a, b := &Endpoint{durations: []time.Duration{1, 3, 5, 7, 900}}, &Endpoint{durations: []time.Duration{2, 4, 6, 8, 9}}
	if got := fmt.Sprint(int(Percentile(0, a, b)), int(Percentile(50, a, nil, b)), int(Percentile(99, a, b)), int(Percentile(50))); got != "1 6 900 0" {
		t.Error(got)
	}
}

// unreadable is a reader whose generations all fail to parse, and so leave a problem each time that one is.
type unreadable struct{ event.Reader }

func (u unreadable) Next() (*event.Record, error) {
	r, err := u.Reader.Next()
	if err == nil && r.Schema == gotrace.PieceSchema {
		r.Payload = append(r.Payload[:len(r.Payload)-1:len(r.Payload)-1], 0)
	}
	return r, err
}

func TestADiagnosisParsesEachGenerationAtMostOnce(t *testing.T) {
	const generations = 8
	for _, c := range []struct {
		name string
		wait string // of a goroutine that never moves
		want int
	}{
		{"what the slow request needs, and the end", scripted.Select, 5},
		{"all, since a goroutine may be stuck", scripted.Lock, generations},
	} {
		for _, damaged := range []bool{false, true} {
			r := scripted.New(generations * time.Second)
			r.Goroutine("main.main").Wait(c.wait)
			r.Serve(2500*time.Millisecond, "GET /").WaitFor(time.Second, scripted.Sleep, "main.nap").End()
			readings := 0
			src := &Source{Source: event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
				reader, done, err := r.Read(ctx, o)
				if o.Bulk {
					readings++
				}
				if damaged {
					reader = unreadable{reader}
				}
				return reader, done, err
			})}
			// With a process to ask for what is in flight, only the trace needs the attachments.
			src.Running = &Process{
				CountInFlight: func() int { return 0 },
				InFlight:      func(int) []event.InFlight { return nil }, OpenCalls: func(int) []event.OpenCall { return nil },
			}
			m, err := Build(t.Context(), src, Query{Parts: Delays | Suspects | Health})
			if err != nil || m.ReadDetails(t.Context(), m.Delays...) != nil {
				t.Fatal(err)
			}
			if readings != 1 || len(m.trace.parsed) != c.want || damaged && len(m.trace.problems) != c.want {
				t.Errorf("%s: %d readings of the trace, and %d failures to parse %v", c.name, readings, len(m.trace.problems), m.trace.parsed)
			}
		}
	}
}

func TestEarlierHandlersAreFoundOnceAndWaitersCanLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := listingCache{entries: map[listingKey]*listingEntry{}}
		var finds atomic.Int64
		get := func(ctx context.Context, session int64, takes time.Duration, fail error) error {
			found, err := cache.get(ctx, listingKey{session: session}, func() (traceListing, error) {
				finds.Add(1)
				time.Sleep(takes)
				return traceListing{total: int(session)}, fail
			})
			if err == nil && found.total != int(session) {
				t.Errorf("session %d was given %v", session, found)
			}
			return err
		}
		expect := func(what string, holds bool, wantFinds int64) {
			t.Helper()
			if !holds || finds.Load() != wantFinds {
				t.Errorf("%s: %v, after %d finds", what, holds, finds.Load())
			}
		}
		began := time.Now()
		go get(t.Context(), 1, time.Minute, nil) //nolint:errcheck // the next but one sees its result
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect("a waiter leaves", errors.Is(get(impatient, 1, 0, nil), context.DeadlineExceeded) && time.Since(began) == time.Second, 1)
		expect("another session does not wait", get(t.Context(), 2, 0, nil) == nil && time.Since(began) == time.Second, 2)
		expect("a waiter shares the result", get(t.Context(), 1, 0, nil) == nil && time.Since(began) == time.Minute, 2)

		time.Sleep(time.Minute)
		go get(t.Context(), 1, time.Second, context.Canceled) //nolint:errcheck // it fails on purpose
		synctest.Wait()
		expect("a waiter is not given another's failure", get(t.Context(), 1, 0, nil) == nil, 4)
		expect("old results are let go", len(cache.entries) == 1, 4)
	})
}
