package golog

import (
	"log/slog"
	"reflect"

	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// replacer is a ReplaceAttr function, as in slog.HandlerOptions.
type replacer func(groups []string, a slog.Attr) slog.Attr

// copier makes the copies that sessions get.
type copier struct {
	host reader
	// Either may be nil.
	replaceAttr, replaceMessage replacer
}

// copiers takes the ReplaceAttr of the host's handler, and one that was given for sessions. Either may be nil.
//
// The host's is what hides its secrets, so nothing is recorded without it. But the host never calls it for a
// record below its level, and may log one while it holds a lock that the function takes. So we do not call
// it either, and withhold all that it might have hidden.
func copiers(host reader, hosts, given replacer) (handled, unhandled copier) {
	switch {
	case hosts == nil:
		return copier{host, given, nil}, copier{host, given, nil}
	case given != nil:
		return copier{host, given, hosts}, copier{host, given, given}
	}
	return copier{host, hosts, hosts}, copier{host, withholdValue, withholdMadeText}
}

const withheld = "(withheld)"

func withholdValue(_ []string, a slog.Attr) slog.Attr { return slog.String(a.Key, withheld) }

// withholdMadeText keeps a message that stands in the source, which holds no secret of this run.
func withholdMadeText(_ []string, a slog.Attr) slog.Attr {
	if rt.IsLiteral(a.Value.String()) {
		return a
	}
	return withholdValue(nil, a)
}

var (
	replacerType = reflect.TypeFor[replacer]()
	handlerType  = reflect.TypeFor[slog.Handler]()
	optionsType  = reflect.TypeFor[*slog.HandlerOptions]()
)

// maxWrapping bounds the steps from a handler to its options, through the handlers that it wraps.
const maxWrapping = 24

// replacerIn returns the ReplaceAttr functions of h and of the handlers inside it as one, or nil.
// They are how a host hides secrets from its own log. No handler gives its options out, so they
// are found by their type among its fields.
func replacerIn(h slog.Handler) replacer {
	var all replacer
	seen := map[any]bool{}
	var search func(v reflect.Value, depth int)
	follow := func(v reflect.Value, depth int) {
		if v.Kind() == reflect.Interface && !v.IsNil() {
			copied := reflect.New(v.Elem().Type()).Elem() // so that its fields have addresses
			copied.Set(v.Elem())
			search(copied, depth)
		} else if v.Kind() == reflect.Pointer && !v.IsNil() && !seen[v.Interface()] {
			seen[v.Interface()] = true
			search(v.Elem(), depth)
		}
	}
	search = func(v reflect.Value, depth int) {
		switch t := v.Type(); {
		case depth > maxWrapping:
		case t.Kind() == reflect.Func && t.ConvertibleTo(replacerType) && !v.IsNil():
			all = all.then(v.Convert(replacerType).Interface().(replacer))
		case t.Kind() == reflect.Struct:
			for field, value := range v.Fields() {
				value = reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem() // readable though not exported
				if field.Anonymous && field.Type.Kind() == reflect.Pointer {
					follow(value, depth+1)
				} else {
					search(value, depth+1)
				}
			}
		case t.Kind() == reflect.Slice && t.Elem() == handlerType:
			for i := range v.Len() {
				search(v.Index(i), depth+1)
			}
		case t.Implements(handlerType), t == optionsType:
			follow(v, depth+1)
		}
	}
	search(reflect.ValueOf(&h).Elem(), 0)
	return all
}

func (first replacer) then(second replacer) replacer {
	if first == nil {
		return second
	}
	return func(groups []string, a slog.Attr) slog.Attr {
		if a = first(groups, a); a.Key == "" {
			return a
		}
		return second(groups, a)
	}
}

// apply calls the function, which must not bring the host down on a session's account.
func (replace replacer) apply(groups []string, a slog.Attr) (replaced slog.Attr) {
	defer func() {
		if recover() != nil {
			replaced = slog.String(a.Key, secret.Mask)
		}
	}()
	return replace(groups, a)
}

// message returns a record's message as the host's log has it.
func (replace replacer) message(text string) string {
	if replace != nil {
		if a := replace.apply(nil, slog.String(slog.MessageKey, text)); a.Value.Kind() == slog.KindString {
			return a.Value.String()
		}
	}
	return text
}
