package parse

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzNameMatches(f *testing.F) {
	for _, seed := range [][2]string{{"shop", "Shop"}, {"shop", "Shops"}, {"go.*", "go.cpu"}, {"*", ""}, {"a*a", "a"}, {"*b*c", "abxbc"}, {"a*b*c", "acb"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		quoted := regexp.QuoteMeta(strings.ToLower(pattern))
		oracle, err := regexp.Compile("(?s)^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$")
		if err != nil || strings.Contains(pattern, `\`) {
			t.Skip()
		}
		if got, want := NameMatches(pattern, name), oracle.MatchString(strings.ToLower(name)); got != want {
			t.Errorf("NameMatches(%q, %q) = %v", pattern, name, got)
		}
	})
}
