//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"fmt"
	"slices"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
)

func FuzzParseGoroutines(f *testing.F) {
	f.Add("total 3\n3 @ 0x1 0x2\n# labels: {\"a\":\"b\", \"c\n#\t0x1\n\n1 @\n\n", "\"\n\n, :}")
	f.Fuzz(func(t *testing.T, text, value string) {
		_ = parseGoroutines(text, func(_ []uintptr, _ []event.Label, count int) {
			if count < 1 {
				t.Errorf("a count of %d", count)
			}
		})
		got := parseLabels(fmt.Sprintf("# labels: {%q:%q, %q:%q}\n#", "k", value, "a", ""))
		if want := []event.Label{{Key: "a"}, {Key: "k", Value: value}}; !slices.Equal(got, want) {
			t.Errorf("labels = %q, want %q", got, want)
		}
	})
}
