package parse

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// NameMatches reports whether name fits pattern, in any letter case. A * in the
// pattern stands for any run of characters.
func NameMatches(pattern, name string) bool {
	parts := strings.Split(strings.ToLower(pattern), "*")
	rest, ok := strings.CutPrefix(strings.ToLower(name), parts[0])
	if len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if !ok {
			break
		}
		_, rest, ok = strings.Cut(rest, part)
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// Selects reports whether a filter names the provider of a schema, or its role.
func Selects(f pipe.Filter, s *event.Schema) bool {
	return s.Role != "" && f.Role() == s.Role || NameMatches(f.Name, s.Provider)
}

// Passes reports whether any of a session's filters lets the events of a schema through.
func Passes(filters []pipe.Filter, s *event.Schema) bool {
	return slices.ContainsFunc(filters, func(f pipe.Filter) bool {
		return (f.Level == 0 || s.Level <= f.Level) &&
			(f.Keywords == 0 || s.Keywords == 0 || f.Keywords&s.Keywords != 0) &&
			Selects(f, s)
	})
}
