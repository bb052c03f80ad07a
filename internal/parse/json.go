package parse

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Member is one key of a JSON object, with its value.
type Member struct {
	Key   string
	Value json.RawMessage
}

// Object returns the members of a JSON object in order. Unlike a map it keeps
// both values of a key that is given twice.
func Object(data []byte) ([]Member, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, notJSON(err)
	}
	d := json.NewDecoder(bytes.NewReader(data))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil, fault.Invalid.Errorf(`%s is not a JSON object; write {"key":"value"}`, Quote(string(data)))
	}
	var members []Member
	for d.More() {
		key, err := d.Token()
		var m Member
		if err == nil {
			m.Key, _ = key.(string)
			err = d.Decode(&m.Value)
		}
		if err != nil {
			return nil, notJSON(err)
		}
		members = append(members, m)
	}
	return members, nil
}

func notJSON(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fault.Invalid.Errorf("the JSON is not valid at byte %d: %w; check its quotes and brackets, and remove any comment or trailing comma", syntax.Offset, err)
	}
	return fault.Invalid.Errorf("the JSON is not valid: %w", err)
}

// Text returns a JSON value as it would be typed in a query: a string without its
// quotes, null as nothing, a number in its plainest form, and any other value as it stands.
func Text(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	// Whole numbers are left alone, since a float cannot hold all 64 bits of one.
	if f, err := strconv.ParseFloat(string(value), 64); err == nil && bytes.ContainsAny(value, ".eE") {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return string(value)
}

func jsonFilters(s string) ([]pipe.Filter, error) {
	entries := []json.RawMessage{json.RawMessage(s)}
	if s[0] == '[' {
		if err := json.Unmarshal([]byte(s), &entries); err != nil {
			return nil, notJSON(err)
		}
	}
	var filters []pipe.Filter
	for _, entry := range entries {
		if entry[0] == '"' {
			more, err := textFilters(Text(entry))
			if err != nil {
				return nil, err
			}
			filters = append(filters, more...)
			continue
		}
		f, err := jsonFilter(entry)
		if err != nil {
			return nil, err
		}
		filters = append(filters, f)
	}
	return filters, nil
}

func jsonFilter(entry json.RawMessage) (f pipe.Filter, err error) {
	members, err := Object(entry)
	if err != nil {
		return f, err
	}
	values := map[string]string{}
	for _, m := range members {
		key, value := strings.ToLower(m.Key), Text(m.Value)
		switch key {
		case "eventlevel": // dotnet-monitor's name
			key = "level"
		case "name", "keywords", "level", "arguments":
		default:
			return f, Unknown("key of a provider", m.Key, []string{"name", "keywords", "level", "arguments"})
		}
		if earlier := values[key]; earlier != "" && earlier != value {
			return f, fault.Invalid.Errorf("a provider has two values for %s, %s and %s; keep one", key, Quote(earlier), Quote(value))
		}
		values[key] = value
	}
	if f.Name, err = providerName(values["name"]); err != nil {
		return f, err
	}
	// As in dotnet-monitor, a mask here is decimal unless it begins with 0x.
	if f.Keywords, err = keywordMask(values["keywords"], 10); err != nil {
		return f, err
	}
	if level := values["level"]; level != "" {
		if f.Level, err = Level(level); err != nil {
			return f, err
		}
	}
	return f, jsonArguments(&f, values["arguments"])
}

func jsonArguments(f *pipe.Filter, s string) error {
	if !strings.HasPrefix(s, "{") {
		return textArguments(f, s)
	}
	members, err := Object([]byte(s))
	if err != nil {
		return err
	}
	for _, m := range members {
		if err := setArgument(f, m.Key, Text(m.Value)); err != nil {
			return err
		}
	}
	return nil
}
