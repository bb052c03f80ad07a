package diaghttp

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
)

// param declares one parameter of a route. All are read and checked before the
// handler runs, so a handler's [arg] cannot fail and bad input starts nothing.
type param struct {
	name    string
	kind    kind
	def     string // as a user would type it; "" leaves the kind's zero value
	summary string
	// aliases are other names for it. If several are given, the last here wins.
	aliases []string
}

// kind says how a parameter is read, and so which Go type [arg] gives.
type kind struct {
	read func(text string) (any, error)
	// join, if set, lets the parameter be given more than once.
	join func(values []any) (any, error)
	// neverEmpty has an empty value read like any other, where it would mean the default.
	neverEmpty bool

	// For /openapi.json.
	jsonType string // "" is "string"
	choices  []string
}

// kindOf makes a kind from a parser.
func kindOf[T any](jsonType string, read func(string) (T, error)) kind {
	return kind{jsonType: jsonType, read: func(text string) (any, error) { return read(text) }}
}

// textKind gives a string.
func textKind() kind {
	return kindOf("string", func(text string) (string, error) {
		if len(text) > maxTextBytes {
			return "", fault.Invalid.Errorf("%s is over the limit of %d bytes; shorten it", parse.Quote(text), maxTextBytes)
		}
		return text, nil
	})
}

// boolKind gives a bool. The name alone means true.
func boolKind() kind { return kindOf("boolean", parse.Bool) }

// durationKind gives a time.Duration, which may be 0.
func durationKind() kind { return kindOf("string", parse.Duration) }

// lifetimeKind gives a time.Duration, which is 0 only for "forever".
func lifetimeKind() kind { return kindOf("string", parse.Lifetime) }

// sizeKind gives an int64.
func sizeKind() kind {
	return kindOf("string", func(text string) (int64, error) {
		n, err := parse.Size(text)
		if err == nil && n == 0 {
			err = fault.Invalid.Errorf("a size of %s would hold nothing; give one like 16MiB", parse.Quote(text))
		}
		return n, err
	})
}

// intKind gives an int64 from least to most.
func intKind(least, most int64) kind {
	return kindOf("integer", func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err == nil && n >= least && n <= most:
			return n, nil
		case most == math.MaxInt64:
			return 0, fault.Invalid.Errorf("%s is not a whole number of %d or more", parse.Quote(text), least)
		}
		return 0, fault.Invalid.Errorf("%s is not a whole number from %d to %d", parse.Quote(text), least, most)
	})
}

// choiceKind gives one of the choices, as it is spelled there.
func choiceKind(choices ...string) kind {
	k := kindOf("string", func(text string) (string, error) {
		if i := indexFold(choices, text); i >= 0 {
			return choices[i], nil
		}
		return "", parse.Unknown("value", text, choices)
	})
	k.choices = choices
	return k
}

// providersKind gives a []pipe.Filter.
func providersKind() kind {
	k := kindOf("string", parse.Providers)
	k.join = func(values []any) (any, error) { return parse.Merge(concat[pipe.Filter](values)) }
	k.neverEmpty = true // an unset shell variable should not start the default providers
	return k
}

// labelsKind gives a []event.Label, from key=value or a JSON object.
func labelsKind() kind {
	k := kindOf("string", func(text string) ([]event.Label, error) {
		if !strings.HasPrefix(text, "{") {
			key, value, ok := strings.Cut(text, "=")
			if !ok || key == "" {
				return nil, fault.Invalid.Errorf("%s is not a label; write key=value", parse.Quote(text))
			}
			return []event.Label{{Key: key, Value: value}}, nil
		}
		members, err := parse.Object([]byte(text))
		var labels []event.Label
		for _, m := range members {
			labels = append(labels, event.Label{Key: m.Key, Value: parse.Text(m.Value)})
		}
		return labels, err
	})
	k.join = func(values []any) (any, error) { return concat[event.Label](values), nil }
	return k
}

// conditionKind gives a *query.Condition on events that this process declares.
func conditionKind() kind {
	return kindOf("string", func(text string) (*query.Condition, error) {
		condition, err := query.ParseCondition(text)
		if err != nil {
			return nil, err
		}
		return condition, condition.Check(eventpipe.Describe(pipe.Key{}))
	})
}

func concat[T any](lists []any) []T {
	var all []T
	for _, s := range lists {
		all = append(all, s.([]T)...)
	}
	return all
}

func indexFold(words []string, word string) int {
	return slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, word) })
}

// argument is the value of one parameter in one request.
type argument struct {
	value any
	given bool // by the client, rather than by default
}

// arg returns a parameter's value, its default, or else the zero value. T is the
// type that its kind gives.
func arg[T any](c *call, name string) T {
	var value T
	if a := c.args[name]; a.value != nil {
		value = a.value.(T)
	}
	return value
}

// given reports whether the client set the parameter.
func (c *call) given(name string) bool { return c.args[name].given }

// bind checks what was typed against what a route declares.
func bind(params []param, pairs []pair) (map[string]argument, error) {
	var names []string
	for _, p := range params {
		names = append(append(names, p.name), p.aliases...)
	}
	typed := map[string][]pair{}
	for _, p := range pairs {
		i := indexFold(names, strings.TrimSpace(p.key))
		if i < 0 {
			return nil, parse.Unknown("parameter", p.key, names)
		}
		if names[i] == "durationSeconds" && strings.TrimSpace(p.value) == "-1" {
			p.value = "forever" // as dotnet-monitor has it. Under any other name, -1 is a slip.
		}
		typed[names[i]] = append(typed[names[i]], p)
	}
	args := make(map[string]argument, len(params))
	for _, p := range params {
		var a argument
		for _, name := range append([]string{p.name}, p.aliases...) {
			value, err := p.kind.readAll(typed[name])
			if err != nil {
				return nil, fault.Invalid.Errorf("%s: %w", name, err)
			}
			if value != nil {
				a = argument{value, true}
			}
		}
		if !a.given && p.def != "" {
			var err error
			if a.value, err = p.kind.read(p.def); err != nil {
				return nil, fault.Internal.Errorf("the default of %s: %w", p.name, err)
			}
		}
		args[p.name] = a
	}
	return args, nil
}

// readAll reads every mention of one name. It returns nil if none has a value, as
// when a form is sent with a field left empty.
func (k kind) readAll(pairs []pair) (any, error) {
	var values []any
	var first string
	for _, p := range pairs {
		items := p.items()
		switch {
		case p.bare && k.jsonType == "boolean":
			items = []string{"true"}
		case len(items) == 0 && k.join == nil:
			return nil, fault.Invalid.Errorf("it takes one value, not a list")
		}
		for _, text := range items {
			if text = strings.TrimSpace(text); text == "" {
				continue
			}
			value, err := k.read(text)
			if err != nil {
				return nil, err
			}
			if len(values) == 0 {
				first = text
			} else if k.join == nil && text != first && !reflect.DeepEqual(value, values[0]) {
				return nil, fault.Invalid.Errorf("it is given twice, as %s and as %s; keep one", parse.Quote(first), parse.Quote(text))
			}
			values = append(values, value)
		}
	}
	switch {
	case len(values) > 0 && k.join != nil:
		return k.join(values)
	case len(values) > 0:
		return values[0], nil
	case len(pairs) > 0 && k.neverEmpty:
		return k.read("")
	}
	return nil, nil
}

// rangeParams declares last, from and to. [call.timeRange] reads them.
func rangeParams() []param {
	return []param{
		{name: "last", kind: textKind(), summary: "Keep only this much before the end, such as 10s."},
		{name: "from", kind: textKind(), summary: "Where the range begins: an RFC 3339 time, a Unix time, or an offset from the end such as -30s."},
		{name: "to", kind: textKind(), summary: "Where the range ends, written as from is."},
	}
}

// timeRange returns the range that was asked for, of a recording that reaches to end.
func (c *call) timeRange(end time.Time) (event.Range, error) {
	return parse.Range(arg[string](c, "last"), arg[string](c, "from"), arg[string](c, "to"), end)
}
