package secret

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestPathMasksTokens(t *testing.T) {
	for path, want := range map[string]string{
		"/bot110201543:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw/sendMessage": "/§/sendMessage",
		"/services/T0000/B0000/XXXXXXXXXXXXXXXXXXXXXXXX":               "/services/T0000/B0000/§",
		"/ping/123e4567-e89b-12d3-a456-426614174000":                   "/ping/§",
		"/files/report-of-the-year-9f8e7d6c5b4a3928.pdf":               "/files/§",
		"/password-reset/483920":                                       "/password-reset/§",
		"/token/hunter2/revoke":                                        "/token/§/revoke",
		"/cart;jsessionid=A1":                                          "/cart;jsessionid=§",
		"/proxy/https://ann:hunter2@example.com/a":                     "/proxy/https://example.com/a",
	} {
		if got := Path(path); got != strings.ReplaceAll(want, "§", Mask) || Path(got) != got {
			t.Errorf("Path(%q) = %q, and then %q", path, got, Path(got))
		}
	}
}

func TestPathKeepsWhatPeopleWrite(t *testing.T) {
	for path := range strings.FieldsSeq(`
		/ /orders/7 /orders/1234567890123456789/items/2 /blog/2024/01/how-to-bake-bread-in-10-minutes /shop/iphone-15-pro-max-256gb
		/api/v2beta1/getUserProfileV2 /grpc.health.v1.Health/Check /auth.v1.TokenService/RefreshV2 /auth/oauth2/callback
		/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations /.well-known/openid-configuration /users/ann@example.com
		/reports/2024-01-15T10:30:00Z /dist/go1.26.8.linux-amd64.tar.gz /static/app.3f2a9c1b.js /wiki/Donaudampfschifffahrtsgesellschaft
		/pl/jak-upiec-chleb-w-domu-krok-po-kroku /wiki/Привет_мир_и_все_остальные /password/reset /reset/{token} /k/{key:[a-z0-9]{32}}
		/invoices/INV-2024-000123 /products/SKU12345 /v1/projects/my-project-123456/locations/us-central1 /getHTTPResponseHeadersAsJSON
		/google.pubsub.v1.Subscriber/StreamingPull /etcdserverpb.KV/Range /my_index_2024.01.15/_search`) {
		if got := Path(path); got != path {
			t.Errorf("Path(%q) = %q", path, got)
		} else if n := testing.AllocsPerRun(5, func() { Path(path) }); n != 0 {
			t.Errorf("Path(%q) allocates %v times", path, n)
		}
	}
}

func randomText(r *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

// A random token can happen to read as words, and the shorter it is the more often. The
// manual gives these rates.
func TestFewRandomTokensPassForWords(t *testing.T) {
	const tries = 10_000
	lower, upper := letterBytes[:26], letterBytes[26:]
	for _, c := range []struct {
		alphabet          string
		length, maxMissed int
	}{
		{digitBytes + "abcdef", 16, 10}, {digitBytes + "abcdef", 32, 0},
		{letterBytes + digitBytes, 16, 10}, {letterBytes + digitBytes, 20, 1}, {letterBytes + digitBytes, 32, 0},
		{letterBytes + digitBytes + "-_", 22, 20}, {letterBytes + digitBytes + "-_", 43, 0},
		{lower + digitBytes, 20, 10}, {upper + "234567", 26, 1}, {letterBytes, 24, 10}, {lower, 32, 10},
	} {
		r, missed := rand.New(rand.NewPCG(1, 2)), 0
		for range tries {
			if Path("/a/"+randomText(r, c.alphabet, c.length)) != "/a/"+Mask {
				missed++
			}
		}
		if t.Logf("%d of %q: %d missed", c.length, c.alphabet, missed); missed > c.maxMissed {
			t.Errorf("want at most %d", c.maxMissed)
		}
	}
}

func TestWildcards(t *testing.T) {
	for _, c := range [][3]string{
		{"/u/{id}/{resetToken}/x", "/u/7/abc/x", "/u/7/§/x"},
		{"shop.test/k/{api_key:[a-z]+}", "/k/abc", "/k/§"},
		{"/k/:secret", "/k/abc", "/k/§"},
		{"/k/{token...}", "/k/a/b", "/k/§"},
		{"/token/{id}", "/token/7", "/token/7"},
		{"/k/{token}", "/k", "/k"},
	} {
		if got := Wildcards(c[0], c[1]); got != strings.ReplaceAll(c[2], "§", Mask) {
			t.Errorf("Wildcards(%q, %q) = %q", c[0], c[1], got)
		}
	}
}

func TestLabel(t *testing.T) {
	for name, want := range map[string]string{
		"Send email": "Send email",
		`select "Qty" from t where token = any(a)`: `select "Qty" from t where token = any(a)`,
		"select a from t where b = 'ann'":          "select a from t where b = ?",
		"DELETE /k/9f8e7d6c5b4a39281706f5e4d3c2":   "DELETE /k/" + Mask,
		"sync amqp://shop:hunter2@mq":              "sync amqp://mq",
	} {
		if got := Label(name); got != want {
			t.Errorf("Label(%q) = %q", name, got)
		}
	}
}
