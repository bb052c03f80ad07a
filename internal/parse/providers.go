package parse

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// The most that one list of providers may hold.
const (
	MaxProviders = 256
	MaxArguments = 32 // for each provider
)

const grammar = "Name[:keywords[:level[:key=value;key=value]]]"

// Providers reads a list in dotnet-trace's grammar,
// Name[:keywords[:level[:k=v;k=v]]] with commas between entries, or a JSON list
// of such strings and of {"name","keywords","level","arguments"}. An argument's
// value may be in double quotes. Entries of one name are merged.
func Providers(s string) ([]pipe.Filter, error) {
	read := textFilters
	if s = strings.TrimSpace(s); strings.HasPrefix(s, "[") || strings.HasPrefix(s, "{") {
		read = jsonFilters
	}
	filters, err := read(s)
	if err != nil {
		return nil, err
	}
	if len(filters) == 0 {
		return nil, fault.Invalid.Errorf("the list names no provider; give one like go.runtime,go.cpu")
	}
	return Merge(filters)
}

// Merge joins the filters that have the same name, so that the result takes what
// either took. It may change the maps of arguments that it is given.
func Merge(filters []pipe.Filter) ([]pipe.Filter, error) {
	var merged []pipe.Filter
	for _, f := range filters {
		i := slices.IndexFunc(merged, func(m pipe.Filter) bool { return strings.EqualFold(m.Name, f.Name) })
		if i < 0 {
			if len(merged) == MaxProviders {
				return nil, fault.Invalid.Errorf("the list names more than %d providers; use * to name many at once", MaxProviders)
			}
			merged = append(merged, f)
			continue
		}
		m := &merged[i]
		if m.Keywords == 0 || f.Keywords == 0 {
			m.Keywords = 0
		} else {
			m.Keywords = allAsZero(m.Keywords | f.Keywords)
		}
		if m.Level == 0 || f.Level == 0 {
			m.Level = 0
		} else {
			m.Level = max(m.Level, f.Level)
		}
		for _, key := range slices.Sorted(maps.Keys(f.Arguments)) {
			if err := setArgument(m, key, f.Arguments[key]); err != nil {
				return nil, err
			}
		}
	}
	return merged, nil
}

func textFilters(s string) ([]pipe.Filter, error) {
	if strings.Count(s, `"`)%2 != 0 {
		return nil, fault.Invalid.Errorf("%s has a quote that is never closed", Quote(s))
	}
	var filters []pipe.Filter
	for _, entry := range splitOutsideQuotes(s, ",\n") {
		f, err := textFilter(entry)
		if err != nil {
			return nil, err
		}
		filters = append(filters, f)
	}
	return filters, nil
}

func textFilter(entry string) (f pipe.Filter, err error) {
	var parts [4]string
	for i, part := range strings.SplitN(entry, ":", len(parts)) {
		parts[i] = strings.TrimSpace(part)
	}
	name, keywords, level, arguments := parts[0], parts[1], parts[2], parts[3]
	if strings.Contains(name+keywords+level, "=") {
		return f, fault.Invalid.Errorf("%s has an argument out of place; arguments follow the third colon, with ; between them, as in go.cpu:::hz=500;engine=signal", Quote(entry))
	}
	if f.Name, err = providerName(name); err != nil {
		return f, err
	}
	if f.Keywords, err = keywordMask(keywords, 16); err != nil {
		if _, notLevel := Level(keywords); notLevel == nil {
			return f, fault.Invalid.Errorf("%s has a level where the keywords belong; write %s::%s", Quote(entry), name, keywords)
		}
		return f, fault.Invalid.Errorf("in %s: %w", Quote(entry), err)
	}
	if level != "" {
		if f.Level, err = Level(level); err != nil {
			return f, fault.Invalid.Errorf("in %s: %w", Quote(entry), err)
		}
	}
	return f, textArguments(&f, arguments)
}

func providerName(name string) (string, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return "", fault.Invalid.Errorf("a provider has no name; write %s", grammar)
	}
	if strings.ContainsAny(name, `,:;="[]{}`) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fault.Invalid.Errorf("%s is not a provider's name; write %s, with commas between providers, and * in place of any punctuation in a name", Quote(name), grammar)
	}
	return name, nil
}

// keywordMask reads a mask that is in base unless it begins with 0x.
func keywordMask(s string, base int) (uint64, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	if text == "" || text == "*" || text == "-1" {
		return 0, nil
	}
	if digits, ok := strings.CutPrefix(text, "0x"); ok {
		text, base = digits, 16
	}
	mask, err := strconv.ParseUint(text, base, 64)
	if err != nil {
		return 0, fault.Invalid.Errorf("%s is not a mask of keywords; write up to 16 hex digits like 0x3, or * for all", Quote(s))
	}
	return allAsZero(mask), nil
}

func allAsZero(mask uint64) uint64 {
	if mask == math.MaxUint64 {
		return 0
	}
	return mask
}

func textArguments(f *pipe.Filter, s string) error {
	for _, pair := range splitOutsideQuotes(s, ";") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fault.Invalid.Errorf("the argument %s of %s has no value; write key=value", Quote(pair), Quote(f.Name))
		}
		value = strings.TrimSpace(value)
		if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		if err := setArgument(f, key, value); err != nil {
			return err
		}
	}
	return nil
}

func setArgument(f *pipe.Filter, key, value string) error {
	key = strings.TrimSpace(key)
	if key == "" || strings.ContainsAny(key, ",;=\"\n") || strings.Contains(value, `"`) {
		return fault.Invalid.Errorf("%s is not an argument for %s; write key=value, with no quote inside either", Quote(key+"="+value), Quote(f.Name))
	}
	for earlier, other := range f.Arguments {
		if !strings.EqualFold(earlier, key) {
			continue
		}
		if other != value {
			return fault.Invalid.Errorf("%s is given %s twice, as %s and as %s; keep one", Quote(f.Name), Quote(key), Quote(other), Quote(value))
		}
		return nil
	}
	if len(f.Arguments) == MaxArguments {
		return fault.Invalid.Errorf("%s is given more than %d arguments; no provider takes that many", Quote(f.Name), MaxArguments)
	}
	if f.Arguments == nil {
		f.Arguments = map[string]string{}
	}
	f.Arguments[key] = value
	return nil
}

// splitOutsideQuotes cuts s at any of the separators, and returns the trimmed
// pieces that are not empty.
func splitOutsideQuotes(s, separators string) []string {
	var pieces []string
	start, quoted := 0, false
	for i := 0; i <= len(s); i++ {
		if i == len(s) || !quoted && strings.IndexByte(separators, s[i]) >= 0 {
			if piece := strings.TrimSpace(s[start:i]); piece != "" {
				pieces = append(pieces, piece)
			}
			start = i + 1
		} else if s[i] == '"' {
			quoted = !quoted
		}
	}
	return pieces
}

// FormatProviders writes filters in the shortest form that [Providers] reads back.
func FormatProviders(filters []pipe.Filter) string {
	entries := make([]string, len(filters))
	for i, f := range filters {
		parts := []string{f.Name, "", "", formatArguments(f.Arguments)}
		if f.Keywords != 0 {
			parts[1] = "0x" + strconv.FormatUint(f.Keywords, 16)
		}
		if f.Level != 0 {
			parts[2] = min(f.Level, event.Verbose).String()
		}
		for len(parts) > 1 && parts[len(parts)-1] == "" {
			parts = parts[:len(parts)-1]
		}
		entries[i] = strings.Join(parts, ":")
	}
	return strings.Join(entries, ",")
}

func formatArguments(arguments map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		value := arguments[key]
		if strings.ContainsAny(value, ",;\n") || value != strings.TrimSpace(value) {
			value = `"` + value + `"`
		}
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, ";")
}
