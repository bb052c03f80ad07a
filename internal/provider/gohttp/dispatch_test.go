package gohttp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func describeRouting(r *http.Request) string {
	return fmt.Sprintf("%q", []string{r.Pattern, r.PathValue("a"), r.PathValue("b"), r.PathValue("rest")})
}

func everyKindOfPattern() *http.ServeMux {
	describe := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, describeRouting(r))
		r.SetPathValue("b", "changed")
	})
	mux, inner := http.NewServeMux(), http.NewServeMux()
	for _, pattern := range []string{
		"/{$}", "/plain", "GET /one/{a}", "POST\t/one/{b}", "/two/{a}/and/{b}/end", "/two/{b}/{a}", "/tail/{a}/{rest...}",
		"/tree/", "/tree/{a}/", "/exact/{a}/{$}", "/%7Bbraces%7D/{a}", "/a%2Fb/{a}", "GET shop.example/one/{b}", "PUT shop.example/{rest...}",
	} {
		mux.Handle(pattern, describe)
	}
	inner.Handle("/inner/{b}/{a}", describe)
	mux.Handle("/inner/{a}/", inner)
	mux.Handle("/moved/{a}", http.RedirectHandler("/plain", http.StatusFound))
	return mux
}

func FuzzDispatchIsAsTheMuxWouldDo(f *testing.F) {
	for _, target := range strings.Fields(`/ * /plain /plain/ /one/7 /one/ /one/a%20b /one/a%2Fb /one/%2541 /one/é /one/{a} /one//7 /one/../plain
		/two/1/and/2/end /two/1/2 /tail/1 /tail/1/ /tail/1/x/y%20z/ /tree /tree/ /tree/1 /tree/1/2 /exact/1/ /exact/1/2 /%7Bbraces%7D/1
		/a%2Fb/1 /a/b/1 /inner/1/2 /inner/1/2/3 /moved/1 /nowhere http://shop.example`) {
		for _, method := range []string{"GET", "HEAD", "POST", "PUT", "CONNECT"} {
			f.Add(method, "other.example", target)
			f.Add(method, "shop.example:80", target)
		}
	}
	f.Cleanup(activity.Watch(activity.Routes))
	mux := everyKindOfPattern()
	shared := Middleware(mux, Options{})
	f.Fuzz(func(t *testing.T, method, host, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		serve := func(h http.Handler) string {
			w, r := httptest.NewRecorder(), &http.Request{Method: method, Host: host, URL: u, RequestURI: target}
			h.ServeHTTP(w, r)
			return fmt.Sprint(w.Code, w.Header(), w.Body, describeRouting(r))
		}
		want := serve(mux)
		if first, later := serve(Middleware(mux, Options{})), serve(shared); first != want || later != want {
			t.Errorf("%s %s %s: as its pattern's first request\n%s\nas a later one\n%s\nwithout us\n%s", method, host, target, first, later, want)
		}
	})
}

func TestARequestIsRoutedOnce(t *testing.T) {
	if !rt.Fast {
		t.Skip("this build leaves the routing to the mux")
	}
	rec := diagtest.Record(t, "go.http")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(http.ResponseWriter, *http.Request) {
		if stack := string(debug.Stack()); strings.Contains(stack, "(*ServeMux).ServeHTTP") {
			t.Errorf("the mux routed it again:\n%s", stack)
		}
	})
	serveOnce(Middleware(mux, Options{}), "/orders/7")
	wantFields(t, rec.Events()[0], map[string]any{"route": "/orders/{id}", "path": "/orders/7"})
}
