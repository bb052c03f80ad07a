package parse

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// refuses checks that read fails on each input, with an error that holds the text beside it.
func refuses[T any](t *testing.T, read func(string) (T, error), causes map[string]string) {
	t.Helper()
	for input, cause := range causes {
		got, err := read(input)
		if err == nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v, %v; want an Invalid error with %q", input, got, err, cause)
		}
	}
}

func reads[T comparable](t *testing.T, read func(string) (T, error), want T, inputs ...string) {
	t.Helper()
	for _, input := range inputs {
		if got, err := read(input); err != nil || got != want {
			t.Errorf("%q gives %v, %v; want %v", input, got, err, want)
		}
	}
}

func TestDuration(t *testing.T) {
	reads(t, Duration, 5*time.Second, "5", "5s", " 5S ", "5.0", "5000ms", "00:00:05", "0:0:5", "00:00:00:05")
	reads(t, Duration, 500*time.Millisecond, "0.5", ".5", "00:00:00.5")
	reads(t, Duration, 90*time.Second, "1m30s", "00:01:30", "90")
	reads(t, Duration, 26*time.Hour+3*time.Minute+4*time.Second, "01:02:03:04", "26:03:04")
	reads(t, Duration, 0, "0", "0s")
	refuses(t, Duration, map[string]string{
		"": "not a duration", "soon": "hh:mm:ss", "01:30": "not a duration", "1:2:3:4:5": "not a duration",
		"NaN": "not a duration", "1e3": "not a duration", "0,5": "not a duration", "1.2:00:00": "not a duration",
		"forever": "not a duration", "-5s": "negative", "30000000000": "counts seconds", strings.Repeat("9", 30): "century",
	})
}

func TestLifetime(t *testing.T) {
	reads(t, Lifetime, 0, "forever", "Forever")
	reads(t, Lifetime, time.Minute, "1m")
	refuses(t, Lifetime, map[string]string{"0": "or forever", "00:00:00": "or forever", "-1": "negative"})
}

func TestSize(t *testing.T) {
	reads(t, Size, 16<<20, "16MB", "16MiB", "16m", "16 mb", "16Mi", "16384k", "16777216", "16777216B")
	reads(t, Size, 3<<29, "1.5GiB")
	refuses(t, Size, map[string]string{"": "not a size", "MB": "not a size", "-1": "not a size", "16x": "not a size", "16mbit": "not a size", "99999999t": "too large"})
	for n, want := range map[int64]string{0: "0B", 1000: "1000B", 64 << 10: "64KiB", 1536 << 20: "1536MiB", 1 << 30: "1GiB"} {
		if got := FormatSize(n); got != want {
			t.Errorf("FormatSize(%d) = %s, want %s", n, got, want)
		}
	}
}

func TestLevelAndBool(t *testing.T) {
	for level := event.Critical; level <= event.Verbose; level++ {
		reads(t, Level, level, level.String(), strings.ToUpper(level.String()), fmt.Sprint(int(level)))
	}
	refuses(t, Level, map[string]string{"6": "1 to 5", "loud": "informational"})
	reads(t, Bool, true, "true", "True", "1", "yes")
	reads(t, Bool, false, "false", "0", "off")
	refuses(t, Bool, map[string]string{"maybe": "neither"})
}

func TestProviders(t *testing.T) {
	for want, inputs := range map[string][]string{
		"Shop":                {"Shop", " Shop ,", "Shop:", "Shop:::", "Shop:0", "Shop:*", "Shop:0xFFFFFFFFFFFFFFFF", "Shop,shop", "Shop:1,SHOP", `["Shop"]`, `{"Name":"Shop"}`, `[{"name":"Shop","keywords":-1,"arguments":null}]`},
		"Shop:0x3:verbose":    {"Shop:0x3:Verbose", "Shop:3:5", "Shop:0X3:debug", "Shop:1:2,Shop:2:5", `[{"Name":"Shop","Keywords":"0x3","EventLevel":"Verbose"}]`, `[{"name":"Shop","keywords":3,"level":5}]`, `[{"name":"Shop","keywords":3.0,"level":0.5E+1}]`},
		"Shop:0x10":           {"Shop:10", `[{"name":"Shop","keywords":"16"}]`},
		"Shop::informational": {"Shop::info", "Shop::4"},
		"Shop::warning":       {"Shop::warn"},
		"Shop::verbose":       {"Shop:*:LogAlways", "Shop::0"},
		"shop,go.*":           {"shop, go.*", "shop,,go.*,", "shop\r\ngo.*", `["shop",{"name":"go.*"}]`},
		"go.cpu:::engine=signal;hz=500": {
			"go.cpu:::hz=500;engine=signal", "go.cpu::: hz = 500 ; engine=signal;", `go.cpu:::hz="500",go.cpu:::engine=signal;HZ=500`,
			`[{"name":"go.cpu","arguments":{"hz":500,"engine":"signal"}}]`, `[{"name":"go.cpu","arguments":"hz=500;engine=signal"}]`,
		},
		"go.runtime:::interval=00:00:01": {"go.runtime:::interval=00:00:01"},
		`A:::k="a,b;c=d",B`:              {`A:::k="a,b;c=d",B`},
	} {
		for _, input := range inputs {
			if got, err := Providers(input); err != nil || FormatProviders(got) != want {
				t.Errorf("%s gives %s, %v; want %s", input, FormatProviders(got), err, want)
			}
		}
	}
	got, _ := Providers("go.cpu:0xA:2:hz=5")
	if want := []pipe.Filter{{Name: "go.cpu", Keywords: 10, Level: event.Error, Arguments: map[string]string{"hz": "5"}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	var many strings.Builder
	for i := range MaxProviders + 1 {
		fmt.Fprintf(&many, "p%d,", i)
	}
	refuses(t, Providers, map[string]string{
		"": "no provider", " , ": "no provider", "[]": "no provider", ":1": "no name", "a;b": "commas between",
		"Shop:xyz": "hex digits", "Shop:0x1FFFFFFFFFFFFFFFF": "16 hex", "Shop::loud": "not a level", "Shop:verbose": "write Shop::verbose",
		"go.cpu:hz=500": "third colon", "go.cpu:::hz=5,engine=perf": "third colon", "go.cpu:::hz": "no value", `A:::k="v`: "never closed",
		"go.cpu:::hz=1,go.cpu:::hz=2": "twice", `[{"nmae":"Shop"}]`: `did you mean "name"`, `[5]`: "not a JSON object", `[{"name":`: "not valid",
		many.String(): "more than 256",
	})
}

func TestRange(t *testing.T) {
	end := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	before := func(seconds time.Duration) int64 { return end.Add(-seconds * time.Second).UnixNano() }
	from := func(s string) (event.Range, error) { return Range("", s, "", end) }
	reads(t, from, event.Range{From: before(30)},
		"2026-03-04T11:59:30Z", "2026-03-04T13:59:30+02:00", "2026-03-04T13:59:30 02:00", "2026-03-04 11:59:30.000z", "-30s", "-30",
		fmt.Sprint(before(30)), fmt.Sprint(before(30)/1e3), fmt.Sprint(before(30)/1e6), fmt.Sprint(before(30)/1e9), fmt.Sprint(before(30)/1e9, ".0"))
	reads(t, from, event.Range{From: 1}, "0", "0001-01-01T00:00:00Z")
	refuses(t, from, map[string]string{"30": "from: ", "12:00": "not a time", "2026-03-04T11:59:30": "not a time"})

	both := func(s string) (event.Range, error) {
		parts := strings.Split(s, "|")
		return Range(parts[0], parts[1], parts[2], end)
	}
	reads(t, both, event.Range{}, "||")
	reads(t, both, event.Range{From: before(10)}, "10s||")
	reads(t, both, event.Range{From: before(15), To: before(5)}, "10s||-5s", "|-15s|-5s")
	refuses(t, both, map[string]string{"10s|-5s|": "only one", "|now|-5s": "swap", "x||": "last: ", "||x": "to: "})
}

func TestNearest(t *testing.T) {
	known := []string{"providers", "duration", "hz", "to", "go.cpu", "stopOn"}
	for word, want := range map[string]string{
		"provider": "providers", "PROVIDRES": "providers", "durtion": "duration", "zh": "hz", "cpu": "go.cpu", "stop_on": "stopOn",
		"x": "", "": "", "colour": "", strings.Repeat("hz", 999): "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

// What is read must be written in a form that reads back the same, since a session
// shows its providers in that form and users paste it.
func FuzzProviders(f *testing.F) {
	for _, seed := range []string{"Shop:0x3:5:a=b;c=\"d,e\",go.*", `[{"name":"A","keywords":"0x1","level":2,"arguments":{"k":" v:"}},"B"]`, `A:::k=`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		filters, err := Providers(input)
		if err != nil {
			if fault.KindOf(err) != fault.Invalid {
				t.Fatalf("%v is not of kind Invalid", err)
			}
			return
		}
		text := FormatProviders(filters)
		if again, err := Providers(text); err != nil || !reflect.DeepEqual(again, filters) {
			t.Fatalf("%+v is written %q, which reads as %+v, %v", filters, text, again, err)
		}
	})
}

func FuzzQuantities(f *testing.F) {
	for _, seed := range []string{"1m30s", "01:02:03:04.5", "16MiB", "2026-03-04 13:59:30 02:00", "-30s", "1772625570.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if d, err := Duration(input); err == nil {
			reads(t, Duration, d, d.String())
		}
		if n, err := Size(input); err == nil {
			reads(t, Size, n, FormatSize(n))
		}
		if r, err := Range("", input, "", time.Unix(1772625600, 0)); err == nil && input != "" && r.From <= 0 {
			t.Errorf("from=%q leaves the range open: %+v", input, r)
		}
		Nearest(input, []string{"providers", "", "é"})
	})
}

func TestInterval(t *testing.T) {
	read := func(arguments map[string]string) (time.Duration, error) {
		return Interval("go.heap", arguments, time.Second, 10*time.Millisecond)
	}
	if d, err := read(nil); d != time.Second || err != nil {
		t.Errorf("with none: %v, %v", d, err)
	}
	for text, want := range map[string]time.Duration{"10ms": 10 * time.Millisecond, " 2 ": 2 * time.Second, "1h": time.Hour} {
		if d, err := read(map[string]string{"interval": text}); d != want || err != nil {
			t.Errorf("interval=%s: %v, %v", text, d, err)
		}
	}
	for _, text := range []string{"0", "1ms", "2h", "soon", ""} {
		_, err := read(map[string]string{"interval": text})
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "go.heap's interval") {
			t.Errorf("interval=%s: %v", text, err)
		}
	}
}
