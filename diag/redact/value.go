package redact

import (
	"fmt"
	"strings"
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
