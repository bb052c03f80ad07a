package diagotel

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// Tests with otelhttp and otelgrpc are in e2e/drivers.

func attrs(pairs string) (list []attribute.KeyValue) {
	for pair := range strings.SplitSeq(pairs, "|") {
		key, value, _ := strings.Cut(pair, "=")
		list = append(list, attribute.String(key, value))
	}
	return list
}

func TestSpansAreNamedWithoutTheirData(t *testing.T) {
	tracer := TracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))).Tracer("test")
	for _, c := range []struct {
		kind              trace.SpanKind
		name, attrs, want string
	}{
		{trace.SpanKindClient, "sql.conn.query", "db.system=postgresql|db.statement=select 'secret'", "Call PostgreSQL select ? false"},
		{trace.SpanKindClient, "query select 'secret'", "db.system.name=mysql", "Call MySQL query select ? false"},
		{trace.SpanKindClient, "select 'secret' from t where n = 7", "peer=x", "Call  select ? from t where n = ? false"},
		{trace.SpanKindClient, "set key secret", "db.statement=set key secret", "Call  set false"},
		{trace.SpanKindClient, "redis.pipeline auth secret", "db.system=redis", "Call Redis pipeline false"},
		{trace.SpanKindClient, "charge card", "peer=x", "Call  charge card false"},
		{trace.SpanKindClient, "fetch https://u:secret@api.test/users?key=secret", "peer=x", "Call  fetch https://api.test/users false"},
		{trace.SpanKindClient, "GET", "http.method=GET|http.url=https://api.test/hooks/XsecretQzKdPwLmNbVcXrTyUiOp", "Call HTTP GET api.test/hooks/{id} false"},
		{trace.SpanKindClient, "set", "db.system=redis|db.statement=set key secret", "Call Redis SET false"},
		{trace.SpanKindClient, "blpop", "db.system=redis|db.statement=blpop secret 1", "Call Redis BLPOP true"},
		{trace.SpanKindClient, "users.find", "db.system=mongodb|db.operation=find|db.mongodb.collection=users|db.statement={a: secret}", "Call MongoDB find users false"},
		{trace.SpanKindClient, "HTTP GET", "http.request.method=GET|url.full=https://u:secret@api.test/v2/users/secret7?k=secret", "Call HTTP GET api.test/v2/users/{id} false"},
		{trace.SpanKindClient, "shop.Stock/Count", "rpc.system=grpc", "Call gRPC /shop.Stock/Count false"},
		{trace.SpanKindProducer, "send orders", "messaging.system=kafka", "Call Kafka send orders false"},
		{trace.SpanKindConsumer, "process orders", "messaging.system=kafka", "Request Kafka process orders false"},
		{trace.SpanKindServer, "serve", "http.request.method=GET|http.route=/users/{id}", "Request HTTP GET /users/{id} false"},
	} {
		for _, late := range []bool{false, true} {
			r := diagtest.Record(t, "otel")
			opts := []trace.SpanStartOption{trace.WithSpanKind(c.kind)}
			if !late {
				opts = append(opts, trace.WithAttributes(attrs(c.attrs)...))
			}
			_, span := tracer.Start(t.Context(), c.name, opts...)
			if late && span.IsRecording() {
				span.SetAttributes(attrs(c.attrs)...)
			}
			span.RecordError(errors.New("secret"))
			span.SetStatus(codes.Error, "secret")
			span.End()

			e := r.Events("Request", "Call")[0]
			name := e.Fields["operation"]
			if name == nil {
				name = e.Fields["route"]
			}
			got := fmt.Sprint(e.Name, " ", e.Fields["system"], " ", name, " ", e.Fields["stream"])
			if got != c.want || e.Failure == "" || strings.Contains(fmt.Sprint(e), "secret") || !strings.Contains(fmt.Sprint(e), span.SpanContext().TraceID().String()) {
				t.Errorf("want %q, a failure and the trace id; got %q from %+v", c.want, got, e)
			}
			r.Stop()
		}
	}
}

func TestTheHostsSpansAreUnchanged(t *testing.T) {
	exported := tracetest.NewSpanRecorder()
	tracer := TracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(exported))).Tracer("test")
	r := diagtest.Record(t, "otel")
	defer func() {
		value, spans := recover(), exported.Ended()
		if value != "broken" || len(spans) != 3 {
			t.Fatalf("recovered %v, with %d spans", value, len(spans))
		}
		if root := spans[2]; root.ChildSpanCount() != 1 || len(root.Events()) != 1 || spans[1].Parent().SpanID() != root.SpanContext().SpanID() {
			t.Errorf("the root has %d children and the events %v", root.ChildSpanCount(), root.Events())
		}
		if call, request := r.Events("Call")[0], r.Events("Request")[0]; call.Parent != request.Activity {
			t.Errorf("%+v is not part of %+v", call, request)
		}
	}()
	ctx, root := tracer.Start(t.Context(), "root", trace.WithSpanKind(trace.SpanKindServer))
	defer root.End()
	ctx, step := tracer.Start(ctx, "step")
	_, call := step.TracerProvider().Tracer("library").Start(ctx, "call", trace.WithSpanKind(trace.SpanKindClient))
	call.End()
	step.End()
	panic("broken")
}

func TestSpansPassThroughWhileNobodyListens(t *testing.T) {
	_, span := TracerProvider(sdktrace.NewTracerProvider()).Tracer("test").Start(t.Context(), "span")
	if _, ok := span.(sdktrace.ReadWriteSpan); !ok {
		t.Errorf("the span is a %T", span)
	}
}
