package secret

import (
	"encoding/json"
	"errors"
	"io/fs"
	"runtime/debug"
	"strings"
	"testing"
)

// In the wanted texts, § stands for the mask.
var leakyTexts = [][2]string{
	{"cannot reach postgres://shop:hunter2@db.invalid/shop?sslpassword=hunter3", "cannot reach postgres://db.invalid/shop"},
	{`Get "https://api.test/v1?q=a b#x": EOF`, `Get "https://api.test/v1": EOF`},
	{`parse "amqp://shop:hunter2/Qx@mq/": invalid port ":hunter2" after host`, `parse "amqp://mq/": invalid port ":§" after host`},
	{`parse "amqp://shop:hunter2": invalid port ":hunter2" after host`, `parse "amqp://shop:§": invalid port ":§" after host`},
	{"redis://:12/a?b@c@cache:6379/0 is down", "redis://cache:6379/0 is down"},
	{"postgres://shop:two words@db/shop?x=1 is down", "postgres://db/shop is down"},
	{`Get "http://u:p@h.test/a@b?k=v w\"x#f": EOF`, `Get "http://h.test/a@b": EOF`},
	{"from https://a/?next=http://b/?x to pg://u:p@db?y=2", "from https://a/ to pg://db"},
	{"https://u:p@host/a?mail=a@b.c&sig=x", "https://host/a"},
	{`Post "https://api.test/bot110201543:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw/send": EOF`, `Post "https://api.test/§/send": EOF`},
	{"GET /reset/9f8e7d6c5b4a39281706f5e4d3c2b1a0?next=x took 3s", "GET /reset/§ took 3s"},
	{"open shop:hun/t@er2@tcp(db:3306)/shop: refused", "open shop:§@tcp(db:3306)/shop: refused"},
	{"host=db password=hunter2 dbname=shop", "host=db password=§ dbname=shop"},
	{`host=db password = 'two \' words' dbname=shop`, "host=db password = '§' dbname=shop"},
	{"Server=db;Pwd=two words;Database=shop", "Server=db;Pwd=§;Database=shop"},
	{"sqlserver://db:1433;user=sa;password=hunter2", "sqlserver://db:1433;user=sa;password=§"},
	{`got {"user":"ann","api_key": "a\"b","n":1}`, `got {"user":"ann","api_key": "§","n":1}`},
	{`body "{\"token\":\"hunter\"}"`, `body "{\"token\":\"§\"}"`},
	{"{User:ann Password:two words Port:5}", "{User:ann Password:§ Port:5}"},
	{"map[Accept:[*/*] Authorization:[Bearer abc]]", "map[Accept:[*/*] Authorization:[§]]"},
	{`http.Header{"Cookie":[]string{"a=b"}}`, `http.Header{"Cookie":[]string{§}}`},
	{"Authorization: Basic YTpi\r\nCookie: a=b; c=d\r\nHost: x", "Authorization: §\r\nCookie: §\r\nHost: x"},
	{"refused Bearer abc123def", "refused Bearer §"},
	{"wrong password: swordfish", "wrong password: §"},
	{`login with password "swordfish" failed`, `login with password "§" failed`},
	{"invalid API key: k3y-of-mine.", "invalid API key: §."},
	{"run psql --password swordfish -h db", "run psql --password § -h db"},
	{"run [/usr/bin/mysqldump -u shop -pswordfish shop]: exit status 2", "run [/usr/bin/mysqldump -u shop -p§ shop]: exit status 2"},
	{"curl -u 'ann:two words' x; redis-cli -a swordfish", "curl -u '§' x; redis-cli -a §"},
	{"curl --user ann:swordfish x", "curl --user § x"},
	{"sent otp_code=481516 verificationCode=481516 to ann", "sent otp_code=§ verificationCode=§ to ann"},
	{"env [STRIPE_KEY=swordfish HOME=x]", "env [STRIPE_KEY=§ HOME=x]"},
	{"form user%5Bpassword%5D=swordfish", "form user%5Bpassword%5D=§"},
	{"grant_type=authorization_code&code=swordfish and sv=2020&sig=swordfish", "grant_type=authorization_code&code=§ and sv=2020&sig=§"},
	{"open shop.db?_pragma_key=swordfish", "open shop.db?_pragma_key=§"},
	{"hello 3 auth ann swordfish: EOF", "hello 3 auth ann §: EOF"},
	{"<a><Password>two words</Password></a>", "<a><Password>§</Password></a>"},
	{"sent Bearer swordfish to x", "sent Bearer § to x"},
	{"connect scott/tiger@db:1521/orcl failed", "connect scott/§@db:1521/orcl failed"},
	{"next=https%3A%2F%2Fa%3Ab%40db%2Fx is bad", "next=https://§ is bad"},
	{"ERR Error in ACL SETUSER modifier '>x': Syntax error", "ERR Error in ACL SETUSER modifier '§'"},
	{"sent AUTH default hunter2", "sent AUTH default §"},
	{"bad eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln.", "bad §."},
	{"no such key AKIA" + "ABCDEFGHIJKLMNOP here", "no such key § here"},
	{"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----", "-----BEGIN §-----END EC PRIVATE KEY-----"},
	{"ERR unknown command 'hello', with args beginning with: 3 auth default x", "ERR unknown command 'hello', with args beginning with: §"},
	{"next=%2Fcb%3Ftoken%3Dswordfish%26page%3D2&n=1", "next=%2Fcb%3Ftoken%3D§%26page%3D2&n=1"},
	{"to=cb%253Fkey%253Dswordfish%2526a%253D1 and a%3D1%26pass%3dx", "to=cb%253Fkey%253D§%2526a%253D1 and a%3D1%26pass%3d§"},
	{`a=1&amp;token=swordfish b=1&amp;sig=swordfish c=1\u0026code=swordfish`, `a=1&amp;token=§ b=1&amp;sig=§ c=1\u0026code=§`},
	{"{&quot;password&quot;:&quot;two words&quot;} token&#61;swordfish", "{&quot;password&quot;:&quot;§&quot;} token&#61;§"},
	{"body key=swordfish&q=shoes refused", "body key=§ refused"},
	{"db:\n  password:\n    swordfish\n  token: |\n    swordfish\n  port: 1", "db:\n  password:\n    §\n  token: |\n    §\n  port: 1"},
	{"{\"secret\":\r\n  \"two words\"}", "{\"secret\":\r\n  \"§\"}"},
	{"user: ann\npassword: open sesame\nport: 1", "user: ann\npassword: §\nport: 1"},
	{"tried passphrase: correct horse battery staple, twice", "tried passphrase: §, twice"},
	{"wrong password: Tr0ub4dor horse staple for ann", "wrong password: § for ann"},
	{"user:password@host", "user:§@host"},
	{"user:password@tcp(host)", "user:§@tcp(host)"},
	{"dial ann:swordfish@db.test:3306: EOF", "dial ann:§@db.test:3306: EOF"},
	{"open :swordfish@tcp(db)/a, mail:swordfish@unix(/a) and josé:swordfish@tcp(db)", "open :§@tcp(db)/a, mail:§@unix(/a) and josé:§@tcp(db)"},
	{"GET /home/9f8e7d6c5b4a39281706f5e4d3c2b1a0 took 3s", "GET /home/§ took 3s"},
	{"no route /run/x7Kq9ZpL2mVw8RtY/log, /home/invite/9f8e7d6c5b4a3928: EOF", "no route /run/§/log, /home/invite/§: EOF"},
	{"[sqlcmd -U sa -P swordfish], mariadb-dump -pswordfish, keytool -storepass swordfish", "[sqlcmd -U sa -P §], mariadb-dump -p§, keytool -storepass §"},
	{"AUTH ann swordfish: WRONGPASS invalid", "AUTH ann §: WRONGPASS invalid"},
	{"sent AUTH PLAIN AGFubgBzdw== and acl setuser ann on >swordfish ~*", "sent AUTH PLAIN § and acl setuser ann on >§ ~*"},
	{`[{"name":"DB_PASSWORD", "value":"two words"}] <input name='token' value='x'>`, `[{"name":"DB_PASSWORD", "value":"§"}] <input name='token' value='§'>`},
	{`<wsse:Password Type="text">two words</wsse:Password>`, `<wsse:Password Type="text">§</wsse:Password>`},
	{`read DB_PIN: strconv.Atoi: parsing "48a1": invalid syntax`, `read DB_PIN: strconv.Atoi: parsing "§": invalid syntax`},
	{`invalid value "swordfish" for flag -password: too short`, `invalid value "§" for flag -password: too short`},
	{`net/http: invalid header field value "swordfish\n" for key X-Api-Key`, `net/http: invalid header field value "§" for key X-Api-Key`},
	{"GET /verify-email/a8Kd92x failed", "GET /verify-email/§ failed"},

	{"Conversion Error: Could not convert string 'ann' to INT32", "Conversion Error: Could not convert string '§'"},
	{`Constraint Error: Duplicate key "id: 7" violates unique constraint`, `Constraint Error: Duplicate key "§" violates unique constraint`},
	{"code: 27, message: Cannot parse input: expected x before: 'ann'", "code: 27, message: Cannot parse input: expected x before: '§'"},
	{"100038 (22018): Numeric value 'ann' is not recognized", "100038 (22018): Numeric value '§'"},
	{`Invalid STRING constant (ann) for "id" of type int`, `Invalid STRING constant (§) for "id" of type int`},
	{"upsert into u values ('ann'): EOF, call login('ann'): EOF", "upsert into u values (?): EOF, call login(?): EOF"},
	{"Error 1062 (23000): Duplicate entry 'it's me' for key 'users.mail'", "Error 1062 (23000): Duplicate entry '§' for key 'users.mail'"},
	{"Error 1064 (42000): check the manual near ''a', 2)' at line 1", "Error 1064 (42000): check the manual near '§' at line 1"},
	{`load "x": ERROR: invalid input syntax for type integer: "a" b" (SQLSTATE 22P02)`, `load "x": ERROR: invalid input syntax for type integer: "§" (SQLSTATE 22P02)`},
	{`pq: violates constraint "mail_key": Key (mail)=(a) b) already exists.`, `pq: violates constraint "mail_key": Key (mail)=(§) already exists.`},
	{"DETAIL:  Failing row contains (1, ann, null).\n\ngoroutine 1 [running]:", "DETAIL:  Failing row contains (§)\n\ngoroutine 1 [running]:"},
	{`near "'ann'": syntax error`, `near "§": syntax error`},
	{"mssql: Cannot insert duplicate key in object 'dbo.t'. The duplicate key value is (ann).", "mssql: Cannot insert duplicate key in object 'dbo.t'. The duplicate key value is (§)"},
	{`exec "insert into t values ('a\\b', \"c\")": timeout after 3s`, `exec "insert into t values (?, ?)": timeout after 3s`},
	{"UPDATE t SET a = 'x: y' WHERE id = 7 failed: Duplicate entry 'x' for key 'a'", "UPDATE t SET a = ? WHERE id = ? failed: Duplicate entry '§' for key 'a'"},
	{"alter role ann password 'x'", "alter role ann password ?"},
}

var cleanTexts = []string{
	"", "order 7 was sent to the warehouse in 35ms",
	"dial tcp 10.0.0.7:5432: connect: connection refused",
	`Get "http://[::1]:8080/users/@ann": context deadline exceeded`,
	"refresh token: context deadline exceeded", "invalid token: expired", `unexpected token "}"`,
	`password authentication failed for user "shop"`, "check password: crypto/bcrypt: too short",
	"max_tokens=100 token_count=3 has_password=true password= host=db",
	"trace 4bf92f3577b34da6a3ce929d0e0e4736 of 123e4567-e89b-12d3-a456-426614174000",
	"open /var/lib/9f8e7d6c5b4a39281706f5e4d3c2b1a0/token: no such file or directory",
	"{Email:ann@example.com} pulled shop:1.2@sha256:9f8e",
	"mongodb://a:27017,b:27017/shop and http://localhost:8080.",
	"[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x4a5b6c]\n\ngoroutine 1 [running]:\n" +
		"crypto/internal/fips140/nistec.p256OrdSqr(0xc000012345, {0x7f3a12345678abcd?, 0x2})\n" +
		"\t/build/9f8e7d6c5b4a39281706f5e4d3c2b1a0/x@v0.0.0-20260101010101-084b33a85f63/token.go:12 +0x1d\n" +
		"created by example.com/auth/x509v3.p256Token in goroutine 7\n\tC:/go/x@v1.2.3/a.go:1 +0x2\n",
	`ERROR: relation "users" does not exist (SQLSTATE 42P01)`, "Error 1146 (42S02): Table 'shop.t' doesn't exist", `Error 404: "x" is gone`,
	"can't select a node from the 3 pools: timeout after 30s", "DELETE /orders/7 from 10.0.0.1", "see owner/name#12",
	"ERR wrong number of arguments for 'get' command", "session 4711 ended", "no Bearer token", "GET users/ann@example.com: EOF",
	"code=404 key=orders cache_key=7 a=1&country_code=de", "docker run --user 1000 shop",
	"q=a%3Db%26country_code%3Dde max_tokens%3D100 a=1&amp;page=2", "key=orders && code=1 & more",
	"refresh token:\nconnection refused", "secret:\n  name: shop\npassword:\nhost=db", "no token:\n\ngoroutine 1 [running]:",
	"password: must be 8 characters long", "password: too short", "hash password: context deadline exceeded", "read password: broken pipe",
	"open /tmp/TestServeHTTPOverTLS2718281828/001/a.db: EOF", "\t/tmp/x7Kq9ZpL2mVw8RtY/main.go:12 +0x1d",
	`read PORT: strconv.Atoi: parsing "80a": invalid syntax`, `refresh token: parsing "soon": bad time`, `status code: 500 for "a"`,
	"auth failed for ann", "AUTH failed: WRONGPASS invalid", "call ann ('s phone) later",
	string(debug.Stack()),
}

func TestTextMasksCredentials(t *testing.T) {
	for _, c := range leakyTexts {
		want := strings.ReplaceAll(c[1], "§", Mask)
		if got := Text(c[0]); got != want {
			t.Errorf("Text(%q)\n got %q\nwant %q", c[0], got, want)
		}
		if again := Text(want); again != want {
			t.Errorf("a second pass turns %q into %q", want, again)
		}
	}
}

type account struct {
	IBAN string `diag:"-"`
}

func (a account) String() string { return a.IBAN }

func TestFailure(t *testing.T) {
	echo := errors.New("postgres://shop:hunter2@db: Duplicate entry 'ann' for key 'mail'")
	type tagged struct {
		User string
		IBAN string `diag:"-"`
	}
	for want, v := range map[string]any{
		"postgres://db: Duplicate entry '§' for key 'mail'":   echo,
		"postgres://db: Duplicate entry 'ann' for key 'mail'": ValuesWanted{echo},
		"{User:ann Password:§}":                               struct{ User, Password string }{"ann", "hunter2"},
		`{"User":"ann"}`:                                      &tagged{"ann", "hunter2"},
		`"(secret.account)"`:                                  account{"hunter2"},
		"<nil>":                                               (*fs.PathError)(nil),
	} {
		if got := Failure(v); got != strings.ReplaceAll(want, "§", Mask) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBytesAreMaskedBeforeBase64(t *testing.T) {
	text, _ := Data([]byte("pw=hunter2"), Fields)
	var body []byte
	if err := json.Unmarshal(text, &body); err != nil || string(body) != "pw="+Mask {
		t.Errorf("%s holds %q (%v)", text, body, err)
	}
}

func TestCleanTextIsKeptAndCostsNoAllocation(t *testing.T) {
	for _, text := range cleanTexts {
		if got := Text(text); got != text {
			t.Errorf("Text(%q) = %q", text, got)
		} else if n := testing.AllocsPerRun(10, func() { Text(text) }); n != 0 {
			t.Errorf("Text(%q) allocates %v times", text, n)
		}
	}
}
