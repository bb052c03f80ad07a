package redact

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/secret"
)

const maxValue = 256

// Shorten returns the first 256 bytes of a value's text. It hides nothing: it is for
// hosts that have asked for their values to be recorded.
func Shorten(value any) string {
	var text string
	switch v := value.(type) {
	case []byte:
		text = string(v[:min(len(v), maxValue+1)])
	case string:
		text = v
	default:
		text = fmt.Sprint(v)
	}
	if len(text) > maxValue {
		return strings.ToValidUTF8(text[:maxValue], "") + "…"
	}
	return text
}

// Data returns a logged value as JSON, for the Attrs of an eventpipe.LogLine. Fields that are
// tagged diag:"-" are left out.
//
// It calls none of the host's methods, which may want a lock that the caller holds. Since they
// may also be what hides a secret, a part that has one for showing itself is shown by its type.
func Data(value any) json.RawMessage {
	text, _ := secret.Data(value, secret.Fields)
	return text
}

// Marshal is [Data] for a value that the host's own logger gives to encoding/json. It calls
// MarshalJSON and MarshalText as that does.
func Marshal(value any) json.RawMessage {
	text, _ := secret.Data(value, secret.Marshalers)
	return text
}
