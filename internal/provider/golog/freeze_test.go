package golog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// calls counts the calls of the methods below, each of which hides a secret.
var calls = map[string]int{}

func called(method string) string {
	calls[method]++
	return "***"
}

type (
	stringer    struct{ Text string }
	formatter   struct{ Text string }
	failure     struct{ Text string }
	jsonish     struct{ Text string }
	textish     struct{ Text string }
	valuer      struct{ Text string }
	textFailure struct{ Text string }
	pin         string
	plain       struct{ Text string }
	tagged      struct {
		Text string `diag:"-"`
	}
	printed struct{ tagged }
)

func (p printed) String() string { return p.Text }

func (stringer) String() string                  { return called("String") }
func (pin) String() string                       { return called("pin.String") }
func (formatter) Format(f fmt.State, _ rune)     { _, _ = f.Write([]byte(called("Format"))) }
func (failure) Error() string                    { return called("Error") }
func (jsonish) MarshalJSON() ([]byte, error)     { return json.Marshal(called("MarshalJSON")) }
func (textish) MarshalText() ([]byte, error)     { return []byte(called("MarshalText")), nil }
func (valuer) LogValue() slog.Value              { return slog.StringValue(called("LogValue")) }
func (textFailure) Error() string                { return called("both.Error") }
func (textFailure) MarshalText() ([]byte, error) { return []byte(called("both.MarshalText")), nil }

var hidingValues = []any{
	stringer{"secret"}, &stringer{"secret"}, pin("secret"), formatter{"secret"}, failure{"secret"}, jsonish{"secret"},
	textish{"secret"}, valuer{"secret"}, textFailure{"secret"}, &fs.PathError{Op: "open", Err: failure{"secret"}},
	struct{ Inner jsonish }{jsonish{"secret"}}, []any{textish{"secret"}}, map[textish]int{{"secret"}: 1},
	[]stringer{{"secret"}}, map[string]any{"a": valuer{"secret"}}, tagged{"secret"}, []any{&tagged{"secret"}},
	struct{ *tagged }{&tagged{"secret"}}, printed{tagged{"secret"}}, url.UserPassword("ann", "secret"),
	struct {
		Password string `json:"p"`
	}{"secret"},
	struct {
		plain
		Text *struct{} `json:",omitempty"`
	}{plain: plain{"secret"}},
	slog.GroupValue(slog.Any("inner", valuer{"secret"})),
	struct {
		Tagged string `json:"-"`
		hidden string
	}{"secret", "secret"},
}

var hosts = map[string]func(*bytes.Buffer) slog.Handler{
	"JSON": func(out *bytes.Buffer) slog.Handler { return slog.NewJSONHandler(out, timeless) },
	"text": func(out *bytes.Buffer) slog.Handler { return slog.NewTextHandler(out, timeless) },
	"wrapped": func(out *bytes.Buffer) slog.Handler {
		return struct{ slog.Handler }{slog.NewJSONHandler(out, timeless)}
	},
	"discard": func(*bytes.Buffer) slog.Handler { return slog.DiscardHandler },
}

var timeless = &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}}

var logCalls = map[string]func(*slog.Logger, any){
	"Info":  func(l *slog.Logger, v any) { l.Info("m", "v", v) },
	"Debug": func(l *slog.Logger, v any) { l.Debug("m", "v", v) },
	"With":  func(l *slog.Logger, v any) { l.With("v", v).Info("m") },
}

func TestLoggingIsTheSameWithUsAsWithout(t *testing.T) {
	for _, listening := range []bool{false, true} {
		t.Run(fmt.Sprint("listening=", listening), func(t *testing.T) {
			var rec *diagtest.Recorder
			if listening {
				rec = diagtest.Record(t, "go.log")
			}
			for host, newHandler := range hosts {
				for how, logCall := range logCalls {
					for _, v := range hidingValues {
						var without, with bytes.Buffer
						calls = map[string]int{}
						logCall(slog.New(newHandler(&without)), v)
						own := calls
						calls = map[string]int{}
						logCall(slog.New(Handler(newHandler(&with), Options{})), v)
						same := maps.EqualFunc(calls, own, func(got, want int) bool { return listening || got == want })
						if !same || with.String() != without.String() {
							t.Errorf("%s, %s of %T: called %v and wrote %q; without us %v and %q", host, how, v, calls, &with, own, &without)
						}
					}
				}
			}
			if listening {
				events := rec.Events()
				if len(events) != len(hosts)*len(logCalls)*len(hidingValues) {
					t.Errorf("%d events", len(events))
				}
				for _, e := range events {
					if attrs := e.Fields["attrs"].(string); strings.Contains(attrs, "secret") || !json.Valid([]byte(attrs)) {
						t.Errorf("attrs: %s", attrs)
					}
				}
			}
		})
	}
}

func TestWhatNeedsNoMethodOfTheHostsIsStillShown(t *testing.T) {
	type base struct{ ID int }
	type order struct {
		base
		At    time.Time `json:"at"`
		Took  time.Duration
		Note  string `json:"note,omitempty"`
		Lines map[string][]float32
		Card  pin
		Next  *order
	}
	rec := diagtest.Record(t, "go.log")
	slog.New(Handler(slog.DiscardHandler, Options{})).Debug("m",
		"err", fmt.Errorf("load: %w", failure{}), "joined", errors.Join(&fs.PathError{Op: "open", Path: "f", Err: fs.ErrNotExist}),
		"order", &order{base{7}, time.Unix(0, 0).UTC(), time.Second, "", map[string][]float32{"a": {0.1}}, "1", &order{}})
	const want = `{"err":"load: ***","joined":"open f: file does not exist","order":{"ID":7,"at":"1970-01-01T00:00:00Z","Took":"1s",` +
		`"Lines":{"a":[0.1]},"Card":"(golog.pin)","Next":"(*golog.order)"}}`
	if got := rec.Events()[0].Fields["attrs"]; got != want {
		t.Errorf("attrs: %s", got)
	}
}
