package golog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"regexp"
	"strings"
	"testing"
	"testing/slogtest"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

func object(t *testing.T, text string) map[string]any {
	t.Helper()
	var m map[string]any
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return m
}

func TestSlogtestOnTheHostsOutput(t *testing.T) {
	diagtest.Record(t, "go.log")
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return Handler(slog.NewJSONHandler(&out, nil), Options{})
	}, func(t *testing.T) map[string]any { return object(t, out.String()) })
}

func TestSlogtestOnTheSessionsCopy(t *testing.T) {
	var rec *diagtest.Recorder
	slogtest.Run(t, func(t *testing.T) slog.Handler {
		rec = diagtest.Record(t, "go.log")
		return Handler(nil, Options{})
	}, func(t *testing.T) map[string]any {
		e := rec.Events()[0]
		m := object(t, e.Fields["attrs"].(string))
		m[slog.LevelKey], m[slog.MessageKey] = e.Fields["level"], e.Fields["message"]
		if source := e.Fields["source"]; source != "" {
			m[slog.SourceKey] = source
		}
		if !strings.HasSuffix(t.Name(), "/zero-time") { // an event's time is the stream's, not the record's
			m[slog.TimeKey] = e.Time
		}
		return m
	})
}

func TestEachSessionHasItsOwnLevel(t *testing.T) {
	var out bytes.Buffer
	logger := slog.New(Handler(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelWarn}), Options{})).With("k", 1)
	if n := testing.AllocsPerRun(100, func() { logger.Debug("unheard") }); n != 0 || logger.Enabled(t.Context(), slog.LevelInfo) {
		t.Errorf("with no session, %v allocations, or info is enabled", n)
	}
	debug, errorsOnly := diagtest.Record(t, "go.log::debug"), diagtest.Record(t, "go.log::error")
	var a activity.Activity
	a.Begin(t.Context(), &activity.Name{})
	defer a.End(false)
	logger.DebugContext(&a, "detail")
	logger.Error("trouble")
	debug.Stop()
	// As when a session stops between Enabled and Handle.
	_ = logger.Handler().Handle(t.Context(), slog.NewRecord(time.Now(), slog.LevelDebug, "late", 0))

	e := debug.Events()
	if len(e) != 2 || e[0].Level != eventpipe.Verbose || e[0].Fields["level"] != "DEBUG" || e[0].Activity != activity.ID(&a) ||
		!strings.HasPrefix(e[0].Fields["source"].(string), "golog/handler_test.go:") {
		t.Errorf("at debug: %+v", e)
	}
	if e := errorsOnly.Events(); len(e) != 1 || e[0].Fields["message"] != "trouble" {
		t.Errorf("at error: %+v", e)
	}
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, "msg=trouble k=1\n") || logger.Enabled(t.Context(), slog.LevelDebug) {
		t.Errorf("debug is still on, or the host's output changed: %q", got)
	}
}

// everything lowers the level of the handler in it.
type everything struct{ slog.Handler }

func (everything) Enabled(context.Context, slog.Level) bool { return true }

func TestOuterHandlersLevelStands(t *testing.T) {
	diagtest.Record(t, "go.log")
	var out bytes.Buffer
	slog.New(everything{Handler(slog.NewTextHandler(&out, nil), Options{})}).Debug("wanted")
	if !strings.Contains(out.String(), "wanted") {
		t.Errorf("output: %q", out.String())
	}
}

type password struct{ Text string }

func (password) String() string { return "***" }

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("boom") }

func TestAwkwardValues(t *testing.T) {
	hideIBANs := func(groups []string, a slog.Attr) slog.Attr {
		if a.Key == "iban" {
			return slog.String(a.Key, "hidden in "+strings.Join(groups, "."))
		}
		return a
	}
	cycle, changing := map[string]any{}, map[string]int{"n": 1}
	cycle["self"] = cycle
	logger := slog.New(Handler(nil, Options{ReplaceAttr: hideIBANs})).With("changing", changing).WithGroup("g").With("iban", "t")
	changing["n"] = 2

	rec := diagtest.Record(t, "go.log")
	logger.Info("m", "err", errors.New("a\nb"), "nan", math.NaN(), "pw", password{"secret"}, "bad", explosive{},
		"cycle", cycle, "nil", nil, slog.Group("h", "iban", "t"))
	want := `^{"changing":{"n":1},"g":{"iban":"hidden in g","err":"a\\nb","nan":"NaN","pw":"\*\*\*","bad":"!PANIC[^"]*boom",` +
		`"cycle":({"self":)+"\(map[^"]*"}+,"nil":null,"h":{"iban":"hidden in g.h"}}}$`
	if got := rec.Events()[0].Fields["attrs"].(string); !regexp.MustCompile(want).MatchString(got) {
		t.Errorf("attrs: %s", got)
	}
}

// slog.SetDefault deadlocks on a wrapper round the default handler.
func TestWrappingTheStockHandler(t *testing.T) {
	stock, writer, flags := slog.Default(), log.Writer(), log.Flags()
	defer func() {
		slog.SetDefault(stock)
		log.SetOutput(writer)
		log.SetFlags(flags)
	}()
	var out bytes.Buffer
	log.SetOutput(&out)
	log.SetFlags(log.Lshortfile)
	say := func() string {
		out.Reset()
		slog.Debug("unheard")
		slog.Info("")
		slog.With("a", "b c").WithGroup("g").Warn(`say "é"`, "n", 1)
		return out.String()
	}
	want := say()

	rec := diagtest.Record(t, "go.log")
	slog.SetDefault(slog.New(Handler(slog.Default().Handler(), Options{})))
	if got := say(); got != want {
		t.Errorf("output is\n%swant\n%s", got, want)
	}
	log.Print("from log")
	if e := rec.Events(); len(e) != 4 || !strings.HasSuffix(out.String(), "from log\n") {
		t.Errorf("events %+v, output %q", e, out.String())
	}
}

func TestTheHostsReplaceAttrNeverSeesALineBelowItsLevel(t *testing.T) {
	calls := 0
	hide := func(_ []string, a slog.Attr) slog.Attr {
		return slog.String(a.Key, strings.ReplaceAll(a.Value.String(), "DE1", "x"))
	}
	host := slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		calls++
		return hide(groups, a)
	}})
	early := slog.New(Handler(host, Options{})).With("from", "DE1")
	rec := diagtest.Record(t, "go.log")
	late, asked := early.With("to", "DE1"), slog.New(Handler(host, Options{ReplaceAttr: hide}))
	calls = 0
	late.Debug("paying", slog.Group("g", "iban", "DE1", "list", []string{"DE1"}))
	early.Debug(fmt.Sprint("paying ", "DE1"))
	asked.Debug(fmt.Sprint("paying ", "DE1"), "iban", "DE1", "bank", "b")
	events := rec.Wait(3)
	for i, want := range [][2]string{
		{"paying", `{"from":"(withheld)","to":"x","g":{"iban":"(withheld)","list":"(withheld)"}}`},
		{withheld, `{"from":"(withheld)"}`},
		{"paying x", `{"iban":"x","bank":"b"}`},
	} {
		if f := events[i].Fields; f["message"] != want[0] || f["attrs"] != want[1] || calls > 0 {
			t.Errorf("after %d calls, line %d is %v, want %v", calls, i, f, want)
		}
	}
}

func TestTheHostsReplaceAttrHidesFromSessionsToo(t *testing.T) {
	type card struct{ Digits string }
	hide := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if _, isCard := a.Value.Any().(card); isCard || a.Key == "iban" {
			return slog.String(a.Key, "x")
		}
		if a.Key == "count" {
			return slog.Int64(a.Key, a.Value.Int64()+1) // panics on a string
		}
		return slog.String(a.Key, strings.ReplaceAll(a.Value.String(), "ann", "x"))
	}}
	type wrapper struct {
		slog.Handler
		self *wrapper
	}
	wrapped := &wrapper{Handler: slog.NewJSONHandler(io.Discard, hide)}
	wrapped.self = wrapped
	for _, host := range []slog.Handler{
		slog.NewJSONHandler(io.Discard, hide), slog.NewTextHandler(io.Discard, hide), wrapped, everything{wrapped},
		slog.NewMultiHandler(slog.DiscardHandler, wrapped),
	} {
		logger := slog.New(Handler(host, Options{})).With("iban", "DE1", "kept", card{"1"}, "count", 1)
		rec := diagtest.Record(t, "go.log")
		logger.Info("for ann", "card", card{"2"})
		for _, e := range rec.Wait(1) {
			if f := e.Fields; f["message"] != "for x" || f["attrs"] != `{"iban":"x","kept":"x","count":2,"card":"x"}` {
				t.Errorf("under %T: %v", host, f)
			}
		}
		rec.Stop()
	}

	rec := diagtest.Record(t, "go.log")
	slog.New(Handler(nil, Options{ReplaceAttr: hide.ReplaceAttr})).Debug("m", "count", "many")
	if got := rec.Events()[0].Fields["attrs"]; got != `{"count":"[redacted]"}` {
		t.Errorf("after a panic: %v", got)
	}
}
