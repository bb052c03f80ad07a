package secret

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
)

// marker begins and ends each planted password, so that losing only a part of one is noticed.
const marker = "Zq9"

// unquotedInSentence is the one carrier in which nothing shows where a password with spaces ends.
const unquotedInSentence = 0

// carriers put a password where programs do, with the quoting that the place calls for.
var carriers = []func(password string) string{
	unquotedInSentence: func(p string) string { return "wrong password: " + p },
	func(p string) string { return "cannot reach postgres://shop:" + p + "@db.test:5432/shop" },
	func(p string) string { return fmt.Sprintf("dial %q: refused", "redis://:"+p+"@cache/0") },
	func(p string) string {
		_, err := url.Parse("amqp://shop:" + p + "@mq.test/")
		return fmt.Sprint(err)
	},
	func(p string) string {
		u := url.URL{Scheme: "https", User: url.UserPassword("a", p), Host: "a.test", RawQuery: url.Values{"k": {p}}.Encode(), Fragment: p}
		return "no answer from " + u.String() + " in 3s"
	},
	func(p string) string { return "open shop:" + p + "@tcp(db:3306)/shop?parseTime=true: refused" },
	func(p string) string {
		return "host=db password='" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(p) + "' dbname=shop"
	},
	func(p string) string { return "form " + url.Values{"user": {"a"}, "client_secret": {p}}.Encode() },
	func(p string) string {
		return fmt.Sprintf("bad config %+v", struct{ User, Password, Host string }{"a", p, "b"})
	},
	func(p string) string { return fmt.Sprintf("bad config %#v", struct{ APIKey, Host string }{p, "b"}) },
	func(p string) string { return fmt.Sprint(http.Header{"Authorization": {"Bearer " + p}, "Host": {"b"}}) },
	func(p string) string { return fmt.Sprint(map[string]string{"token": p, "user": "b"}) },
	func(p string) string { return "GET / HTTP/1.1\r\nX-Api-Key: " + p + "\r\nHost: b" },
	func(p string) string {
		return "status 400: " + string(marshal(map[string]any{"a": map[string]string{"refresh_token": p}}))
	},
	func(p string) string { return fmt.Sprintf("body %q", marshal(map[string]string{"password": p})) },
	func(p string) string { return fmt.Sprintf("password %q is wrong", p) },
	func(p string) string { return "ERR unknown command 'AUTH', with args beginning with: '" + p + "'" },
	func(p string) string { return "Error 1062 (23000): Duplicate entry '" + p + "' for key 'a'" },
	func(p string) string {
		return `ERROR: invalid input syntax for type uuid: "` + p + `" (SQLSTATE 22P02)`
	},
	func(p string) string { return "ERROR: Key (a)=(" + p + ") already exists." },
	func(p string) string {
		return "slow: select a from t where b = '" + strings.ReplaceAll(p, "'", "''") + "': 3s"
	},
}

func TestNoPlantedPasswordIsLeft(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i, carry := range carriers {
		for range 1000 {
			password := marker + randomText(r, `ab1!"#$%&'()*+,-./:;<=>?@[\]^_{|}~`, r.IntN(4)) + marker
			if r.IntN(10) == 0 && i != unquotedInSentence {
				password = marker + " and " + marker
			}
			text := carry(password)
			if got := Text(text); strings.Contains(got, marker) {
				t.Errorf("carrier %d: %s\nbecomes %s", i, text, got)
				break
			}
		}
	}
}

func TestAnyTextIsTaken(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		var text string
		for range 1 + r.IntN(4) {
			whole := leakyTexts[r.IntN(len(leakyTexts))][r.IntN(2)]
			from := r.IntN(len(whole))
			text += whole[from:from+r.IntN(len(whole)-from+1)] + randomText(r, " \n\"'\\:/@=[", r.IntN(2))
		}
		scanInEveryWay(t, text)
	}
}

func scanInEveryWay(t *testing.T, text string) {
	defer func() {
		if v := recover(); v != nil {
			t.Fatalf("%q: %v\n%s", text, v, debug.Stack())
		}
	}()
	Text(text)
	Label(text)
	Wildcards(text, Path(text))
	if got := JSON(text); json.Valid([]byte(text)) && !json.Valid([]byte(got)) {
		t.Errorf("JSON(%q) = %q", text, got)
	}
}

func FuzzText(f *testing.F) {
	for _, c := range leakyTexts {
		f.Add(c[0])
	}
	f.Fuzz(scanInEveryWay)
}

func BenchmarkClean(b *testing.B) {
	for name, scan := range map[string]func(){
		"Path":    func() { Wildcards("/api/orders/{id}/items", Path("/api/orders/7/items")) },
		"Route":   func() { Label("/api/orders/{id}/items") },
		"Message": func() { Text("order was sent to the warehouse") },
		"Error":   func() { Text("load order 7: dial tcp 10.0.0.7:5432: connect: connection refused") },
		"Attrs":   func() { JSON(`{"user":"ann","order":7,"status":"paid","took":35000}`) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				scan()
			}
		})
	}
}

// The rate should not fall as the text grows.
func BenchmarkRepeated(b *testing.B) {
	for _, unit := range []string{"a:", "a:@", "://", "a://b:c ", "/?", `token="`, "token:{", "token:a ", "{token:a ", "select ", `"SELECT 'a' `, "pq: name '", "ERROR: ", "\n", ";pwd=a ", "token%3D", "key=", "token:\n", "password: b c ", "/tmp/a"} {
		for _, size := range []int{16 << 10, 256 << 10} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(strconv.Quote(unit)+strconv.Itoa(size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Text(text)
				}
			})
		}
	}
}
