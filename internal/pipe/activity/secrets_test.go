package activity

import (
	"strconv"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/secret"
)

func TestARememberedRouteHidesWhatASearchWould(t *testing.T) {
	// There are more routes than places, so some replace others.
	for i := range 2 * len(checkedRoutes) {
		prefix := "/v" + strconv.Itoa(i) + strings.Repeat("/a", i%3*maxCheckedRoute/4)
		for _, c := range []struct{ route, path, wantRoute, wantPath string }{
			{"/orders/{id}", "/orders/7", "/orders/{id}", "/orders/7"},
			{"/go/{token}", "/go/abc", "/go/{token}", "/go/" + secret.Mask},
			{"/go/:token", "/go/abc", "/go/:token", "/go/" + secret.Mask},
			{"/hook/x7Kq2Zp9", "/hook/x7Kq2Zp9", "/hook/" + secret.Mask, "/hook/" + secret.Mask},
		} {
			for range 2 {
				n := Name{Kind: Request, Route: prefix + c.route, Path: prefix + c.path}
				if n.hideSecrets(); n.Route != prefix+c.wantRoute || n.Path != prefix+c.wantPath {
					t.Fatalf("%s on %s is shown as %s on %s", prefix+c.path, prefix+c.route, n.Path, n.Route)
				}
			}
		}
	}
}
