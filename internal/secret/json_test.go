package secret

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestName(t *testing.T) {
	for name := range strings.FieldsSeq(`password PASSWORD pAsSwOrD pass_word db.passwd newPassword2 password_hash passwordConfirmation
		api_key apiKey X-Api-Key APIKEY accessToken refresh-token client_secret SECRET_KEY_BASE aws_secret_access_key Authorization
		Set-Cookie privateKey credentials pwd dbPass DB_PASS userPIN otp jwt sessionID session dsn cvv card_number`) {
		if !Name(name) {
			t.Errorf("%s is not taken for a secret's name", name)
		}
	}
	for name := range strings.FieldsSeq(`key id user author bypass passenger shipping spin token_count tokenType tokenizer password_length
		secret_name secretary token_expires_at session_count public_key cache_key sig`) {
		if Name(name) {
			t.Errorf("%s is taken for a secret's name", name)
		}
	}
}

func TestJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":{"b":[{"Password" : "x\"y","n":1}]},"pin":1234}`:    `{"a":{"b":[{"Password" : "§","n":1}]},"pin":"§"}`,
		`{"credentials":{"a":["}"]},"pass\u0077ord":[1,2],"n":1}`: `{"credentials":"§","pass\u0077ord":"§","n":1}`,
		`{"auth":{"user":"ann","pass":"x"}}`:                      `{"auth":{"user":"ann","pass":"§"}}`,
		`{"err":"Get \"https://a:b@c.test/?d\": EOF"}`:            `{"err":"Get \"https://c.test/\": EOF"}`,
		`{"body":"{\"token\":\"x\"}"}`:                            `{"body":"{\"token\":\"§\"}"}`,
		`{"args":["--token","x","-v"]}`:                           `{"args":["--token","§","-v"]}`,
		`[{"name":"DB_PASSWORD","value":"x"},{"value":"y"}]`:      `[{"name":"DB_PASSWORD","value":"§"},{"value":"y"}]`,
		`{"token":"cut sh`:                                        `{"token":"§"`,
	} {
		if got := JSON(text); got != strings.ReplaceAll(want, "§", Mask) {
			t.Errorf("JSON(%s) = %s", text, got)
		}
	}
	const clean = `{"field":"password","user":"ann","has_token":true,"token":"","max_tokens":100,"pw":"***","path":"/orders/7"}`
	if n := testing.AllocsPerRun(5, func() { JSON(clean) }); JSON(clean) != clean || n != 0 {
		t.Errorf("%s, with %v allocations", JSON(clean), n)
	}
}

func TestAValueThatContainsItselfEnds(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"], cycle["c"] = cycle, cycle, cycle
	type node struct{ *node }
	ring := new(node)
	ring.node = ring
	for _, v := range []any{cycle, ring} {
		if text, _ := Data(v, Pointers); !json.Valid(text) || len(text) > 20000 {
			t.Errorf("%d bytes: %.200s", len(text), text)
		}
	}
}
