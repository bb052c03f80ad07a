package secret

import "strings"

// nameParts make a name a secret's wherever they stand in it. They are listed by first letter.
var nameParts = ['z' + 1][]string{
	'a': {"apikey", "accesskey", "accountkey", "appkey", "authkey", "authcode", "authheader", "authorization", "authorisation", "aeskey"},
	'b': {"bearer", "backupcode"},
	'c': {"credential", "cookie", "cardnumber", "creditcard", "clientkey", "connectionstring", "connstr", "clientassertion", "codeverifier"},
	'd': {"dbpass"},
	'e': {"encryptionkey"},
	'f': {"functionskey"},
	'h': {"hmackey"},
	'j': {"jwt"},
	'k': {"keypass"},
	'l': {"licensekey"},
	'm': {"masterkey", "masterauth", "mnemonic", "mfacode"},
	'o': {"otpcode"},
	'p': {"password", "passwd", "passphrase", "passcode", "privatekey", "privkey", "pincode", "pwd", "pwhash"},
	'r': {"recoverycode", "resetcode", "rawquery", "requirepass"},
	's': {"secret", "sessionid", "sessid", "sessionkey", "signingkey", "sharedkey", "sshkey", "subscriptionkey", "securitycode", "signkey", "storepass", "smtppass", "samlresponse"},
	't': {"token", "totpseed"},
	'u': {"userpass"},
	'v': {"verificationcode"},
}

// shortNames are too short or too common to count anywhere but at the end of a name.
var shortNames = []string{"pass", "pw", "pin", "otp", "totp", "auth", "creds", "psk", "dsn", "session", "signature", "csrf", "xsrf", "cvv", "cvc", "ssn"}

// factEndings end the name of a fact about a secret, such as token_count, or of something else.
var factEndings = []string{
	"count", "length", "len", "size", "type", "kind", "name", "file", "path", "url", "endpoint", "source",
	"expiry", "expires", "expiresat", "expiresin", "ttl", "age", "error", "err", "status", "policy", "limit", "used",
	"bucket", "izer", "secretary",
}

// Name reports whether a field of this name holds a secret. It ignores case, digits and
// punctuation, so apiKey, X-Api-Key and DB_PASSWORD_2 all do.
func Name(name string) bool {
	var room [64]byte
	flat := room[:0]
	for i := max(0, len(name)-len(room)); i < len(name); i++ {
		if letters[name[i]] {
			flat = append(flat, name[i]|0x20)
		}
	}
	for i := 0; i+len("jwt") <= len(flat); i++ {
		for _, part := range nameParts[flat[i]] {
			if rest := flat[i:]; len(rest) >= len(part) && rest[1] == part[1] && string(rest[:len(part)]) == part {
				return !endsAsFact(rest, len(rest)-len(part))
			}
		}
	}
	if isOneOf(lastWord(name), shortNames...) {
		return true
	}
	return strings.HasSuffix(name, "_KEY") // an environment variable, such as STRIPE_KEY
}

// isSecretParameter reports whether a name that is harmless elsewhere is a secret's in a query or a form.
func isSecretParameter(name string) bool {
	return isOneOf(name, "code") || isOneOf(lastWord(name), "key", "sig")
}

// endsAsFact reports whether flat has one of factEndings, given how many letters follow the part.
func endsAsFact(flat []byte, after int) bool {
	for _, ending := range factEndings {
		if n := len(flat) - len(ending); after > 0 && n >= 0 && string(flat[n:]) == ending {
			return true
		}
	}
	return false
}

// lastWord returns "Pass" for dbPass, "PASS" for DB_PASS_2, and "bypass" for bypass.
func lastWord(name string) string {
	end := len(name)
	for end > 0 && !letters[name[end-1]] {
		end--
	}
	start := end
	for start > 0 && letters[name[start-1]] {
		if start--; isUpper(name[start]) && (isLower(at(name, start-1)) || isLower(at(name, start+1))) {
			break
		}
	}
	return name[start:end]
}

// saysNothing reports whether a value under a secret's name gives nothing away, as in
// has_password=true and max_tokens=100.
func saysNothing(name, value string) bool {
	return isOneOf(value, "true", "false", "null", "nil", "<nil>", "?", Mask) || strings.Trim(value, "*") == "" ||
		len(value) <= 3 && value[0] == '$' && digits.all(value[1:]) || // a statement's parameter
		digits.all(value) && strings.Contains(strings.ToLower(name), "tokens")
}
