package diagzap

import (
	"context"
	"encoding/base64"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

func newLogger(outer ...zap.Option) (*zap.Logger, *observer.ObservedLogs) {
	host, printed := observer.New(zap.InfoLevel)
	return zap.New(host, zap.AddCaller(), zap.WrapCore(Core), zap.WrapCore(Core)).WithOptions(outer...), printed
}

// checking is a core that, like many, checks by itself and then calls the inner Write.
type checking struct{ zapcore.Core }

func (c checking) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c)
}

func TestSessionsGetMoreAndTheHostTheSame(t *testing.T) {
	wrap := zap.WrapCore(func(c zapcore.Core) zapcore.Core { return checking{c} })
	for _, outer := range [][]zap.Option{nil, {wrap}} {
		logger, printed := newLogger(outer...)
		r := diagtest.Record(t, "zap::debug")
		logger.Debug("quiet")
		logger.Named("cart").Warn("loud", zap.Int("qty", 2))
		events := r.Events("Log")
		if len(events) != 2 || printed.Len() != 1 {
			t.Fatalf("recorded %v, and printed %v", events, printed.All())
		}
		if f := events[1].Fields; f["level"] != "WARN" || f["message"] != "loud" || f["attrs"] != `{"logger":"cart","qty":2}` || f["source"] == "" {
			t.Errorf("got %v", f)
		}
	}
}

type locked struct{ calls *int }

func (l locked) String() string               { *l.calls++; return "shown" }
func (l locked) Error() string                { return l.String() }
func (l locked) MarshalJSON() ([]byte, error) { return []byte(`"` + l.String() + `"`), nil }

func (l locked) MarshalLogObject(e zapcore.ObjectEncoder) error {
	e.AddString("state", l.String())
	return nil
}

func TestOnlyTheHostsLinesCallMethods(t *testing.T) {
	var calls int
	v := locked{&calls}
	fields := []zap.Field{
		zap.Stringer("a", v), zap.NamedError("b", v), zap.Object("c", v), zap.Inline(v), zap.Reflect("d", []any{v}),
		zap.Stringers("e", []locked{v}), zap.Errors("f", []error{v}), zap.Dict("g", zap.Stringer("a", v)),
		zap.Strings("plain", []string{"x"}), zap.Error(io.EOF),
	}
	host := zapcore.NewCore(newEncoder(), zapcore.AddSync(io.Discard), zap.InfoLevel)
	logger := zap.New(Core(zapcore.NewSamplerWithOptions(host, time.Hour, 1, 0)))
	earlier := logger.With(fields...)
	r := diagtest.Record(t, "zap::debug")
	logger.Info("sampled", fields...)

	calls = 0
	logger.Info("sampled", fields...)
	logger.Debug("below the level", fields...)
	earlier.Debug("given before the recording")
	if calls != 0 {
		t.Errorf("%d calls for lines that the host does not write", calls)
	}
	events := r.Events("Log")
	if got := events[0].Fields["attrs"].(string); strings.Count(got, "shown") != 8 {
		t.Errorf("the line that the host writes has %s", got)
	}
	if got := events[2].Fields["attrs"].(string); !strings.HasPrefix(got, `{"a":"(diagzap.locked)"`) || !strings.HasSuffix(got, `"plain":["x"],"error":"EOF"}`) {
		t.Errorf("the line that it does not has %s", got)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	account := struct {
		Name string
		IBAN string `diag:"-"`
	}{"ann", "hunter2"}
	logger, _ := newLogger()
	r := diagtest.Record(t, "zap::debug")
	for _, level := range []zapcore.Level{zap.InfoLevel, zap.DebugLevel} {
		logger.With(zap.String("apiKey", "hunter2")).Log(level, "dial amqp://shop:hunter2@mq", zap.Any("account", account), zap.Namespace("db"), zap.Int("PIN", 1234))
	}
	for _, e := range r.Wait(2, "Log") {
		if f := e.Fields; f["message"] != "dial amqp://mq" || f["attrs"] != `{"apiKey":"[redacted]","account":{"Name":"ann"},"db":{"PIN":"[redacted]"}}` {
			t.Errorf("got %v", f)
		}
	}
}

func TestBytesAreMaskedBeforeBase64(t *testing.T) {
	logger, _ := newLogger()
	r := diagtest.Record(t, "zap")
	body := []byte("pw=hunter2")
	logger.With(zap.Any("sent", body)).Info("line", zap.Binary("got", body))
	masked := base64.StdEncoding.EncodeToString([]byte("pw=[redacted]"))
	if got, want := r.Events("Log")[0].Fields["attrs"], `{"sent":"`+masked+`","got":"`+masked+`"}`; got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestFieldsOfWith(t *testing.T) {
	logger, _ := newLogger()
	cart := map[string]int{"hat": 1}
	earlier := logger.With(zap.String("service", "shop"), zap.Any("cart", cart))
	r := diagtest.Record(t, "zap")
	later := earlier.With(zap.Namespace("now"), zap.Any("cart", cart))
	cart["hat"] = 2
	later.Info("line", zap.Bool("last", true))
	want := `{"service":"shop","cart":"(set before the recording)","now":{"cart":{"hat":1},"last":true}}`
	if got := r.Events("Log")[0].Fields["attrs"]; got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestALineBelongsToItsRequest(t *testing.T) {
	logger, _ := newLogger()
	r := diagtest.Record(t, "zap,go.job")
	contexts, done := make(chan context.Context), make(chan struct{})
	go func() {
		logger.Info("by its field", zap.Any("ctx", <-contexts))
		close(done)
	}()
	ctx, job := diag.StartJob(t.Context(), "Reindex")
	logger.Info("by its goroutine")
	contexts <- ctx
	<-done
	job.End()
	for _, e := range r.Wait(2, "Log") {
		if e.Activity != r.Events("Job")[0].Activity || e.Fields["attrs"] != "{}" {
			t.Errorf("got %+v", e)
		}
	}
}

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	logger, _ := newLogger()
	if n := testing.AllocsPerRun(100, func() { logger.Debug("quiet") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
