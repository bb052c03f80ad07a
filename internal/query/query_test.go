package query

import (
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

var order = event.Record{
	Schema: et.Schema("example.com/Shop/Order",
		"ID", event.KindInt64, "id", event.KindUint64, "sku", event.KindString, "price", event.KindFloat32,
		"ratio", event.KindFloat64, "paid", event.KindBool, "wait", event.KindDuration, "at", event.KindTime,
		"err", event.KindError, "cause", event.KindError, "tags", et.Slice(event.KindString),
		"user", et.Struct("age", event.KindInt8, "heap.bytes", event.KindInt64), "attrs", event.KindJSON,
		"gauges", et.Slice(et.Struct("name", event.KindString, "value", event.KindFloat64))),
	Payload: et.Payload(int64(1<<53+1), uint64(math.MaxUint64), "Red Hat", float32(0.1),
		math.NaN(), true, 90*time.Second, time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		nil, io.EOF, et.Count(2), "a", "b",
		int8(-3), 16<<20, `{"s":"}\",","user": {"id":9007199254740993,"name":"b\u006fb"},"a.b":[1,{"c":2}],"took":6e8,"ok":true,"none":null}`,
		et.Count(2), "queue.depth", 7.0, "other", 200.0),
	Ends: true, Duration: 600 * time.Millisecond, Failure: "panic: boom", Activity: 9,
	Labels: []event.Label{{Key: "shard", Value: "10"}},
}

func mustParse(t *testing.T, text string) *Condition {
	t.Helper()
	c, err := ParseCondition(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestMatch(t *testing.T) {
	for want, comparisons := range map[bool][]string{
		true: {
			"", "ID = 9007199254740993", "ID>9007199254740992", "ID == 0x20000000000001", "id = 18446744073709551615",
			"id > -1", "id < 18446744073709551616", "ID > 1.5", "sku ~ hat", "SKU = Red Hat", `sku = "Red Hat"`, "sku != 'red'", "sku !~ cap",
			"price = 0.1", "ratio = NaN", "ratio != 1", "paid = true", "wait > 1m", "wait = 00:01:30", "wait > 0",
			"at > 2026-03-04", "at = 2026-03-04T06:06:07+01:00", "err = nil", "cause != nil", "cause ~ eof",
			"tags = b", "tags != c", "user.age < -2", "user.heap.bytes = 16MiB", "user.heap.bytes >= 16m", "fields.sku ~ red",
			"attrs.user.id = 9007199254740993", "attrs.user.name = bob", "attrs.a.b = 1", "attrs.a.b.c = 2", "attrs.took > 500ms",
			"attrs.ok = true", "attrs.none = null", "attrs ~ user", "gauges.queue.depth = 7", "gauges.value > 100",
			"duration > 500ms", "durationNs = 600000000", "level = info", "level >= debug", "error ~ boom", `error != ""`,
			"activity = 9", "shard > 9", "labels.shard = 10",
		},
		false: {
			"ID = 9007199254740992", "id < 0", "id = 18446744073709551614", "sku = hat", "sku !~ HAT", "ratio > 0", "ratio <= 0",
			"paid != true", "wait < 90s", "err != nil", "err ~ nil", "tags != a", "user.age > 0", "attrs.user.id = 9007199254740992",
			"attrs.missing != 1", "attrs.user.name.x = 1", "gauges.queue.depth > 100", "gauges.missing != 0", "missing != 1",
			"duration > 1s", "level >= warn", "error = nil", "shard < 9", "wait > 5",
		},
	} {
		for _, comparison := range comparisons {
			c := mustParse(t, "example.com/shop/ORDER "+comparison)
			if got := c.Match(&order); got != want {
				t.Errorf("%v: got %v", c, got)
			}
		}
	}
}

func TestEventNames(t *testing.T) {
	for name, want := range map[string]bool{"*/*": true, "*/order": true, "ex*/Sh*/*r": true, "Shop/Order": false, "example.com/Shop/Or": false, "*/Order*x": false} {
		if got := mustParse(t, name).Match(&order); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestLogLevelIsSeverity(t *testing.T) {
	r := event.Record{Schema: et.Schema("go.log/Log", "level", event.KindString), Payload: et.Payload("ERROR+2")}
	r.Schema.Level, r.Schema.Role = event.Error, event.RoleLog
	for comparison, want := range map[string]bool{"= ERROR": true, ">= warn": true, "< info": false, "= ERROR+2": true, "= WARN": false} {
		if got := mustParse(t, "go.log/Log level "+comparison).Match(&r); got != want {
			t.Errorf("level %s: got %v", comparison, got)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	for _, comparison := range []string{"ID > 5", "sku ~ hat", "duration > 1s", "gauges.queue.depth > 1"} {
		c := mustParse(t, "*/* "+comparison)
		if n := testing.AllocsPerRun(100, func() { c.Match(&order) }); n != 0 {
			t.Errorf("%v: %v allocations", c, n)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	providers := []pipe.ProviderInfo{{Events: []pipe.EventInfo{{Schema: order.Schema}}}}
	for text, want := range map[string]string{
		"": "names no event", "Shop": "names no event", "a/b x": "operator", "a/b x => 1": "operator", "a/b > 1": "no field",
		"a/b x =": "no value", `a/b x = "1`: "quote", "a/b x > 1 and y < 2": "more than one",
		"example.com/Shop/Ordr": `"example.com/Shop/Order"?`, "*/Order skuu = 1": `"sku"?`, "*/Order user.agee = 1": `"user.age"?`,
		"*/Order duration > 500": "unit", "*/Order ID > abc": "write a number", "*/Order ID ~ 1": "searches text",
		"*/Order user = 1": "user.age", "*/Order paid > 1": "true", "*/Order at > noon": "a time", "*/Order level = loud": "loud",
		"*/Order sku ~ hat": "", "Later*/X": "", "diag/Lost count > 0": "", "*/Order labels.x = 1": "",
	} {
		c, err := ParseCondition(text)
		if err == nil {
			err = c.Check(providers)
		}
		if want == "" && err != nil || want != "" && (fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestFilter(t *testing.T) {
	early, other := order, event.Record{Schema: et.Schema("a/b")}
	early.Start = et.Start - 1
	bulk := event.Record{Schema: &event.Schema{Bulk: true}}
	src := Filter(et.Read(order, early, other, event.NewLost(4, 0, 1, event.CauseDropped), bulk, order, order),
		event.Range{From: et.Start, To: et.Start + int64(7*time.Millisecond)}, mustParse(t, "*/Order"))
	var got []uint64
	for r, err := src.Next(); err == nil; r, err = src.Next() {
		got = append(got, r.Seq)
	}
	if want := []uint64{1, 4, 5, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRareMatchIsFlushedInAFlood(t *testing.T) {
	src := Filter(et.Generate(3*maxSkipped, func(int) event.Record { return order }), event.Range{}, mustParse(t, "*/* seq = 1"))
	for _, want := range []error{nil, event.ErrIdle, io.EOF} {
		if _, err := src.Next(); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
}

func FuzzCondition(f *testing.F) {
	for _, seed := range []string{"*/* attrs.a.b.c >= 2", `"a b/c" 'x y' !~ "\x00"`, "*/* gauges.x<1GiB", "*/* tags=="} {
		f.Add(seed, order.Payload)
	}
	f.Fuzz(func(t *testing.T, text string, payload []byte) {
		c, err := ParseCondition(text)
		if err != nil || len(c.String()) > maxLength {
			return
		}
		r := order
		r.Payload = payload
		if again := mustParse(t, c.String()); again.String() != c.String() || again.Match(&r) != c.Match(&r) {
			t.Errorf("%q reads back as %q", c, again)
		}
	})
}
