//go:build linux

package hosts

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

var errStock = errors.New("the stock is unknown")

func echoShop() http.Handler {
	e := echo.New()
	e.Use(echo.WrapMiddleware(diag.Middleware), func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			ctx := c.Request().Context()
			diag.SetRoute(ctx, c.Path())
			if err := next(c); err != nil {
				diag.SetError(ctx, err)
				c.Error(err)
			}
			return nil
		}
	})
	e.GET("/orders/:id", func(c echo.Context) error {
		switch c.Param("id") {
		case "absent":
			return echo.ErrNotFound
		case "broken":
			return errStock
		}
		return c.String(http.StatusOK, "seven")
	})
	return e
}

func ginShop() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(func(c *gin.Context) {
		ctx := c.Request.Context()
		diag.SetRoute(ctx, c.FullPath())
		c.Next()
		for _, err := range c.Errors {
			diag.SetError(ctx, err)
		}
	})
	r.GET("/orders/:id", func(c *gin.Context) {
		switch c.Param("id") {
		case "absent":
			_ = c.AbortWithError(http.StatusNotFound, os.ErrNotExist)
		case "broken":
			_ = c.AbortWithError(http.StatusInternalServerError, errStock)
		}
	})
	return diag.Middleware(r)
}

func TestRecipesForHandlersThatReturnErrors(t *testing.T) {
	source, err := os.ReadFile("recipes_test.go")
	if err != nil {
		t.Fatal(err)
	}
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for marker, shop := range map[string]http.Handler{"echo.Context": echoShop(), "gin.Context": ginShop()} {
		t.Run(marker, func(t *testing.T) {
			if recipe := codeBlock(t, "docs/integrations.md", marker); !strings.Contains(words(string(source)), words(recipe)) {
				t.Errorf("the manual's recipe is not the one tested:\n%s", recipe)
			}
			r := diagtest.Record(t, "go.http")
			for i, c := range [][2]string{
				{"/orders/7", "/orders/:id 200"},
				{"/orders/absent", "/orders/:id 404"},
				{"/orders/broken", "/orders/:id 500 the stock is unknown"},
				{"/nothing", "404"},
			} {
				shop.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c[0], nil))
				e := r.Wait(i+1, "Request")[i]
				if got := words(fmt.Sprintln(e.Fields["route"], e.Fields["status"], e.Failure)); got != c[1] {
					t.Errorf("%s: got %q, want %q", c[0], got, c[1])
				}
			}
		})
	}
}

func TestAProxysFailuresAreGroupedByPath(t *testing.T) {
	backend, _ := url.Parse(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/orders") {
			w.WriteHeader(http.StatusBadGateway)
		}
	})))
	proxy, catchAll := httputil.NewSingleHostReverseProxy(backend), http.NewServeMux()
	catchAll.Handle("/", proxy)
	for name, handler := range map[string]http.Handler{"no router": proxy, "a catch-all": catchAll} {
		t.Run(name, func(t *testing.T) {
			d, err := diag.New(letIn)
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			ask := func(h http.Handler, method, path string) *httptest.ResponseRecorder {
				w := httptest.NewRecorder()
				h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
				return w
			}
			session := strings.TrimPrefix(ask(d, http.MethodPost, "/sessions?providers=go.http").Header().Get("Location"), ".")
			for i := range 40 {
				for _, path := range []string{"/users/%d/orders", "/users/%d/profile", "/items/%d"} {
					ask(diag.Middleware(handler), http.MethodGet, fmt.Sprintf(path, i))
				}
			}
			ask(d, http.MethodPost, session+"/stop")
			answer := ask(d, http.MethodGet, session+"/diagnose").Body.String()
			if t.Log(answer); !strings.Contains(answer, "GET /users/*/orders") || strings.Contains(answer, "/items") || strings.Contains(answer, "/profile") {
				t.Error("want only the failing shape")
			}
		})
	}
}
