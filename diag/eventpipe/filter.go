package eventpipe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

func levelOf(f pipe.Filter) event.Level {
	if f.Level == 0 {
		return event.Verbose
	}
	return f.Level
}

// match is what a session's filters, taken together, ask of one provider.
type match struct {
	provider  *Provider
	named     bool // not by a wildcard alone
	silent    bool // it has events, and none gets through
	level     event.Level
	arguments map[string]string
	note      string
}

// matchProviders checks a session's filters against the declared providers.
func matchProviders(filters []pipe.Filter) ([]match, error) {
	table.mu.Lock()
	defer table.mu.Unlock()
	providers := slices.DeleteFunc(sortedProviders(), func(p *Provider) bool { return p.refused })
	for _, f := range filters {
		known := slices.ContainsFunc(providers, func(p *Provider) bool { return p.isSelected(f) })
		if !known && !isWildcard(f) {
			return nil, unknownProvider(f.Name, providers)
		}
		if _, _, err := slowerThanIn(f); err != nil {
			return nil, err
		}
	}

	var matches []match
	for _, p := range providers {
		m := match{provider: p, arguments: map[string]string{}}
		for _, f := range filters {
			if !p.isSelected(f) {
				continue
			}
			if err := m.add(f); err != nil {
				return nil, err
			}
		}
		if m.level == 0 {
			continue
		}
		m.silent = len(p.events) > 0 &&
			!slices.ContainsFunc(p.events, func(d *declaration) bool { return parse.Passes(filters, d.info.Schema) })
		if m.silent && m.named {
			m.note = fmt.Sprintf("No event of %s passes this level and these keywords; /providers lists what it has.", p.name)
		}
		matches = append(matches, m)
	}
	return matches, nil
}

// isSelected reports whether a filter names p, or the role of one of its events.
// The caller holds table.mu.
func (p *Provider) isSelected(f pipe.Filter) bool {
	return parse.NameMatches(f.Name, p.name) ||
		slices.ContainsFunc(p.events, func(d *declaration) bool { return parse.Selects(f, d.info.Schema) })
}

// isWildcard reports whether a filter may match any number of providers, even none.
func isWildcard(f pipe.Filter) bool { return strings.Contains(f.Name, "*") || f.Role() != "" }

// add merges one more filter for the provider.
func (m *match) add(f pipe.Filter) error {
	m.level = max(m.level, levelOf(f))
	m.named = m.named || !isWildcard(f)

	p := m.provider
	var known []string
	for _, a := range p.arguments() {
		known = append(known, a.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(f.Arguments)) {
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) })
		switch {
		case i >= 0:
			m.arguments[known[i]] = f.Arguments[key]
		case isWildcard(f):
		case p.builtin == nil && len(known) == 0:
			// Bodies written for dotnet-monitor pass arguments to any provider.
			m.note = fmt.Sprintf("%s takes no arguments, so they were ignored.", p.name)
		case len(known) == 0:
			return fault.Invalid.Errorf("%s takes no arguments; leave out %q", p.name, key)
		default:
			return fault.Invalid.Errorf("%s has no argument %q%s; it takes %s", p.name, key, suggest(key, known), strings.Join(known, ", "))
		}
	}
	return nil
}

func unknownProvider(name string, providers []*Provider) error {
	var known []string
	for _, p := range providers {
		known = append(known, p.name)
	}
	for _, role := range event.Roles {
		known = append(known, pipe.ByRole(role).Name)
	}
	return fault.Invalid.Errorf("no provider is named %q%s; GET /providers lists them, and a name with * also takes providers that are declared later", name, suggest(name, known))
}

func suggest(word string, known []string) string {
	if nearest := parse.Nearest(word, known); nearest != "" {
		return fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return ""
}
