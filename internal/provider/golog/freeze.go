package golog

import (
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/diagpipe/diagpipe/internal/secret"
)

// A logged value's methods are the host's code. They may take a lock that the caller
// holds, so we call one only where the host's own handler calls it too. But they may
// also be what hides a secret, so a value whose methods we may not call is shown by
// its type alone, never by its insides.

// reader says how the host's handler reads the values of one record or one With.
type reader uint8

const (
	readsNothing reader = iota // it does not take the record, or nobody listens
	readsAsJSON                // slog.JSONHandler
	readsAsText                // slog.TextHandler, and slog's initial handler
	readsSomehow               // any other: it resolves values and prints errors, as all do
	readsAsWeDo                // the host gave no handler, so ours is its own
)

func readerOf(h slog.Handler) reader {
	switch h := h.(type) {
	case *handler:
		return h.host
	case nil:
		return readsAsWeDo
	case *slog.JSONHandler:
		return readsAsJSON
	case *slog.TextHandler, standIn:
		return readsAsText
	}
	if h == slog.DiscardHandler {
		return readsNothing
	}
	return readsSomehow
}

func (r reader) resolve(v slog.Value) slog.Value {
	if r == readsNothing && v.Kind() == slog.KindLogValuer {
		return byType(v.Any())
	}
	return v.Resolve()
}

// freeze returns v as text or JSON that refers to nothing of the host's. host is how
// the handler reads when it does, which says what it is safe to look into.
func (r reader) freeze(v any, host reader) (frozen slog.Value) {
	defer func() {
		if p := recover(); p != nil {
			frozen = slog.StringValue(fmt.Sprintf("!PANIC in %T: %v", v, p))
		}
	}()
	_, marshalsJSON := v.(json.Marshaler)
	marshaler, marshalsText := v.(encoding.TextMarshaler)
	err, isError := v.(error)
	_, isStringer := v.(fmt.Stringer)
	_, isFormatter := v.(fmt.Formatter)
	marshals, prints := marshalsJSON || marshalsText, isError || isStringer || isFormatter

	switch {
	case (marshals || prints) && secret.HidesFields(reflect.TypeOf(v)):
		return byType(v)
	case r == readsAsJSON && isError && !marshalsJSON,
		(r == readsSomehow || r == readsAsWeDo) && isError && !marshals:
		return slog.StringValue(err.Error())
	case (r == readsAsJSON || r == readsAsWeDo) && (marshals || !prints):
		return data(v, secret.Marshalers)
	case r == readsAsText && marshalsText:
		text, err := marshaler.MarshalText()
		if err != nil {
			return slog.StringValue("!ERROR: " + err.Error())
		}
		return slog.StringValue(string(text))
	case r == readsAsText && prints && !isBytes(reflect.TypeOf(v)), r == readsAsWeDo:
		return slog.StringValue(fmt.Sprintf("%+v", v))
	}
	return data(v, host.reach())
}

// reach says what is safe to read of a value without calling its methods.
func (r reader) reach() secret.Reach {
	if r == readsAsJSON || r == readsAsWeDo {
		return secret.Pointers
	}
	return secret.Fields
}

func data(v any, reach secret.Reach) slog.Value {
	text, _ := secret.Data(v, reach)
	return slog.AnyValue(json.RawMessage(text))
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func byType(v any) slog.Value { return slog.StringValue(secret.ByType(reflect.TypeOf(v))) }
