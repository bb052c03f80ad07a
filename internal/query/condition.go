// Package query selects records by a condition, the small language of the
// where, when and stopOn parameters:
//
//	Shop/OrderPlaced
//	Shop/OrderPlaced sku ~ hat
//	go.http/Request duration > 500ms
//	@request duration > 1s
//	go.log/Log attrs.user.id = 7
//
// A condition is parsed without knowing any schema, since it may be applied to
// a file. It is bound to each schema when it first meets it: the field is found,
// and the value is read in the way that the field's type asks for. Check does
// the same binding ahead of time, to tell the user why nothing could ever match.
package query

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/pipe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// Condition is a parsed condition. Match is for one goroutine at a time; the
// other methods are safe from any.
type Condition struct {
	event string // Provider/Event, where * matches any run of characters; or @role
	field string // "" if the event alone is the condition
	op    string
	value literal

	lastSchema *event.Schema
	lastTest   test
	tests      map[*event.Schema]test
}

// test is a condition bound to one schema. Nil matches nothing.
type test func(*event.Record) bool

const (
	maxLength  = 4096
	maxSchemas = 4096 // bound schemas kept; a file may hold any number
	operators  = "=!<>~"
	grammar    = `write Provider/Event or a role such as @request, or that with a field, one of = != < <= > >= ~ !~ and a value, as in "go.http/Request duration > 500ms"`
)

// ParseCondition parses a condition. A name or value that holds spaces or
// operators may be quoted.
func ParseCondition(text string) (*Condition, error) {
	if len(text) > maxLength {
		return nil, fault.Invalid.Errorf("the condition is %d bytes long: keep it under %d", len(text), maxLength)
	}
	fail := func(cause string) (*Condition, error) {
		return nil, fault.Invalid.Errorf("condition %q %s: %s", text, cause, grammar)
	}
	var c Condition
	var rest string
	var ok bool
	if c.event, rest, ok = cutName(text); !ok {
		return fail("has a bad quote")
	}
	if strings.HasPrefix(c.event, "@") && !strings.Contains(c.event, "/") {
		if c.Role() == "" {
			return nil, fault.Invalid.Errorf("condition %q: there is no role %s: %s", text, parse.Quote(c.event), advise(c.event, roleNames()))
		}
	} else if !strings.Contains(c.event, "/") || strings.HasPrefix(c.event, "/") || strings.HasSuffix(c.event, "/") {
		return fail("names no event (Provider/* means all of a provider's)")
	}
	if rest == "" {
		return &c, nil
	}
	if c.field, rest, ok = cutName(rest); !ok {
		return fail("has a bad quote")
	}
	if c.field == "" {
		return fail("names no field")
	}
	for _, op := range []string{"==", "!=", "<=", ">=", "!~", "=", "<", ">", "~"} {
		if after, found := strings.CutPrefix(rest, op); found {
			c.op, rest = strings.Replace(op, "==", "=", 1), after
			break
		}
	}
	if c.op == "" || rest != "" && strings.Contains(operators, rest[:1]) {
		return fail("has no known operator after the field")
	}
	value := strings.TrimSpace(rest)
	switch {
	case value == "":
		return fail(`has no value (write "" for the empty string)`)
	case isQuote(value[0]):
		if value, rest, ok = cutName(value); !ok || rest != "" {
			return fail("has a bad quote, or text after its quoted value")
		}
		c.value = newLiteral(value, true)
	case joinsComparisons(value):
		return fail("has more than one comparison (quote the value if it is all text)")
	default:
		c.value = newLiteral(value, false)
	}
	return &c, nil
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// joinsComparisons spots "500 and route = /x", which taken as one value would
// silently match nothing.
func joinsComparisons(value string) bool {
	for _, word := range []string{" and ", " or ", "&&", "||"} {
		if _, after, ok := strings.Cut(strings.ToLower(value), word); ok && strings.ContainsAny(after, operators) {
			return true
		}
	}
	return false
}

// cutName takes a bare or quoted word off the front of s.
func cutName(s string) (name, rest string, ok bool) {
	s = strings.TrimSpace(s)
	switch {
	case strings.HasPrefix(s, `"`):
		quoted, err := strconv.QuotedPrefix(s)
		if err != nil {
			return "", "", false
		}
		name, err = strconv.Unquote(quoted)
		rest, ok = s[len(quoted):], err == nil
	case strings.HasPrefix(s, "'"):
		name, rest, ok = strings.Cut(s[1:], "'")
	default:
		end := strings.IndexFunc(s, endsName)
		if end < 0 {
			end = len(s)
		}
		name, rest, ok = s[:end], s[end:], true
	}
	return name, strings.TrimSpace(rest), ok
}

func endsName(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(operators, r) }

// String returns the condition in a form that parses to the same.
func (c *Condition) String() string {
	if c.field == "" {
		return quoteName(c.event)
	}
	value := c.value.text
	if c.value.quoted {
		value = strconv.Quote(value)
	}
	return quoteName(c.event) + " " + quoteName(c.field) + " " + c.op + " " + value
}

func quoteName(name string) string {
	if isQuote(name[0]) || strings.ContainsFunc(name, endsName) {
		return strconv.Quote(name)
	}
	return name
}

// Applies reports whether the condition is about events of this schema.
func (c *Condition) Applies(s *event.Schema) bool {
	if role := c.Role(); role != "" {
		return s.Role == role
	}
	return !s.Bulk && parse.NameMatches(c.event, s.Provider+"/"+s.Name)
}

// Role returns the role that the condition is about, or "" if it names its events.
func (c *Condition) Role() event.Role { return pipe.Filter{Name: c.event}.Role() }

// Field returns the name of the field that the condition tests, or "".
func (c *Condition) Field() string { return c.field }

func roleNames() (names []string) {
	for _, role := range event.Roles {
		names = append(names, pipe.ByRole(role).Name)
	}
	return names
}

// Match reports whether r meets the condition. A record that lacks the field
// does not, whatever the operator.
func (c *Condition) Match(r *event.Record) bool {
	if r.Schema != c.lastSchema {
		t, ok := c.tests[r.Schema]
		if !ok {
			if c.Applies(r.Schema) {
				t, _ = c.bind(r.Schema) // Check tells of the error
			}
			if c.tests == nil || len(c.tests) >= maxSchemas {
				c.tests = map[*event.Schema]test{}
			}
			c.tests[r.Schema] = t
		}
		c.lastSchema, c.lastTest = r.Schema, t
	}
	return c.lastTest != nil && c.lastTest(r)
}
