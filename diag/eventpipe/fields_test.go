package eventpipe_test

import (
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
)

type (
	colour  string
	stamp   time.Time
	failure error
	base    struct{ Region string }
	line    struct {
		SKU   string `diag:"sku"`
		Count []uint16
	}
	tree struct {
		Name string
		Kids []tree
	}
)

func TestEveryKindOfField(t *testing.T) {
	at := time.Date(2300, 1, 2, 3, 4, 5, 6, time.UTC) // past the range of UnixNano
	got := roundTrip(t, struct {
		base
		B             bool
		I8            int8
		I16           int16
		I32           int32
		I64           int64
		I             int
		U8            uint8
		U64           uint64
		F32           float32
		F64           float64
		Colour        colour
		Raw           []byte
		At, Zero      time.Time
		Stamp         stamp
		Took          time.Duration
		Err, Nil, Bad error
		Named         failure
		Lines         []line
		One           line
		Hidden        string `diag:"-"`
		tagged        int    `diag:"tagged"`
	}{
		base{"eu"}, true, -8, -16, -32, math.MinInt64, -1, 255, math.MaxUint64, 0.5, math.Inf(-1), "red\x00\xff", []byte{0, 1},
		at, time.Time{}, stamp(at), time.Second, errors.New("boom"), nil, (*fs.PathError)(nil), errors.New("named"),
		[]line{{"a", []uint16{1, 2}}, {"b", nil}}, line{SKU: "c"}, "secret", 7,
	}).Values()
	want := map[string]any{
		"Region": "eu", "B": true, "I8": int64(-8), "I16": int64(-16), "I32": int64(-32), "I64": int64(math.MinInt64), "I": int64(-1),
		"U8": uint64(255), "U64": uint64(math.MaxUint64), "F32": 0.5, "F64": math.Inf(-1), "Colour": "red\x00\xff", "Raw": []byte{0, 1},
		"At": at, "Zero": time.Time{}, "Stamp": at, "Took": time.Second,
		"Err": "boom", "Nil": nil, "Bad": "(the Error method of *fs.PathError panicked)", "Named": "named",
		"Lines":  []any{map[string]any{"sku": "a", "Count": []any{uint64(1), uint64(2)}}, map[string]any{"sku": "b", "Count": []any{}}},
		"One":    map[string]any{"sku": "c", "Count": []any{}},
		"tagged": int64(7),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestValuesThatAreNotStructs(t *testing.T) {
	for _, c := range []struct{ got, want any }{
		{roundTrip(t, "text").Values(), map[string]any{"value": "text"}},
		{roundTrip(t, &base{"eu"}).Values(), map[string]any{"Region": "eu"}},
		{roundTrip(t, (*base)(nil)).Values(), map[string]any{"Region": ""}},
		{roundTrip(t, struct{}{}).Values(), map[string]any{}},
		{roundTrip[any](t, 1).Values(), map[string]any{}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestOtherFieldsAreLeftOutAndListed(t *testing.T) {
	type odd struct {
		ID      int
		Map     map[string]int
		Pointer *int
		Empties []struct{}
		Tree    tree
		Twin    int `diag:"ID"`
		private int
	}
	if got := roundTrip(t, odd{ID: 1, Twin: 2, private: 3}).Values(); len(got) != 2 || got["ID"] != int64(1) {
		t.Errorf("got %v, want ID and Tree", got)
	}
	var fields []string
	for _, o := range described(t, t.Name()).Events[0].Omitted {
		fields = append(fields, o.Field)
	}
	if want := []string{"Map", "Pointer", "Empties", "Tree.Kids.Kids", "ID", "private"}; !slices.Equal(fields, want) {
		t.Errorf("left out %v, want %v", fields, want)
	}
}

// Sizes cross the bounds of the stack's room, of a one-byte length and of a payload.
func TestFieldsOfAnySizeArriveWholeOrMarked(t *testing.T) {
	type flat struct {
		A    string
		At   time.Time
		B    []byte
		Last uint8
	}
	type nested struct {
		Many [][]string
		A    string
		Last uint8
	}
	flats, k := tapped[flat](t, eventpipe.Options{})
	nesteds := eventpipe.NewEvent[nested](eventpipe.NewProvider(t.Name()), "N", eventpipe.Options{})
	random := rand.New(rand.NewPCG(1, 2))
	size := func(bits int) int { return random.IntN(1 << random.IntN(bits)) }
	for i := range 2000 {
		a := strings.Repeat("é", size(16))
		whole := len(a)
		if i%2 == 0 {
			b := make([]byte, size(16))
			whole += len(b)
			flats.Write(flat{A: a, B: b, Last: 9})
		} else {
			many := slices.Repeat([][]string{slices.Repeat([]string{"ab"}, size(10))}, size(10))
			for _, m := range many {
				whole += 2 + 3*len(m)
			}
			nesteds.Write(nested{many, a, 9})
		}
		k.Flush()
		r := &k.records[len(k.records)-1]
		v := r.Values()
		got := v["A"].(string)
		switch {
		case len(r.Payload) > event.MaxPayload || v["Last"] != uint64(9) || !utf8.ValidString(got):
			t.Fatalf("case %d: a payload of %d bytes ends in %v", i, len(r.Payload), v["Last"])
		case r.Cut && whole < event.MaxPayload-20, !r.Cut && got != a:
			t.Fatalf("case %d: Cut is %v for %d bytes", i, r.Cut, whole)
		case got != a && (len(a) < 1000 || !strings.HasSuffix(got, "…")):
			t.Fatalf("case %d: a field of %d bytes became one of %d", i, len(a), len(got))
		}
		k.records = k.records[:0]
	}
}
