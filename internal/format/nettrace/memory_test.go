package nettrace

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

func TestTablesAreCharged(t *testing.T) {
	src := &recording{}
	for n := 1; n <= 4000; n++ { // about 4 MiB of tables
		r := order(n)
		r.Stack = &event.Stack{Frames: []event.Frame{{Func: fmt.Sprint(n, strings.Repeat("x", 800))}}}
		src.records = append(src.records, r)
	}
	read := func(file []byte, most int64) ([]event.Record, error) {
		in, err := NewReader(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		in.Charge(memory.NewAccount(nil, most))
		return drain(in)
	}

	const little = 2 * memory.Step
	var short bytes.Buffer
	account := memory.NewAccount(nil, little)
	if err := WriteWith(&short, src.rewound(), Options{Memory: account}); err != nil || account.Held() != little {
		t.Fatalf("the writer took %d bytes, and gave %v", account.Held(), err)
	}
	// That a reader gets by on little shows that the writer did.
	got, err := read(short.Bytes(), 2*little)
	if err != nil {
		t.Fatal(err)
	}
	sameRecords(t, got, src.events())

	if _, err := read(src.file(t), 2*little); fault.KindOf(err) != fault.Limit {
		t.Errorf("a file with large tables, read in little memory, gives %v", err)
	}
}

func TestSmallFileCannotStandForGigabytes(t *testing.T) {
	long := strings.Repeat("x", 30_000)
	elem := &event.Type{Kind: event.KindStruct, Fields: []event.Field{{Name: long, Type: event.Type{Kind: event.KindUint8}}}}
	names := &event.Schema{Provider: "Shop", Name: "Names", Fields: []event.Field{{Name: "list", Type: event.Type{Kind: event.KindSlice, Elem: elem}}}}
	deep := order(1)
	deep.Stack = &event.Stack{Frames: slices.Repeat([]event.Frame{{Func: long}}, 10_000)}
	for name, r := range map[string]event.Record{
		"field names":    {Schema: names, Seq: 1, Time: epoch, Payload: event.AppendString(nil, make([]byte, math.MaxUint16))},
		"function names": deep,
	} {
		in, err := NewReader(bytes.NewReader((&recording{records: []event.Record{r}}).file(t)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := drain(in); len(got) != 0 || fault.KindOf(err) != fault.Invalid {
			t.Errorf("%s: got %d records and %v", name, len(got), err)
		}
	}
}

// A session's reader forgets its stacks when it is short of memory, and makes them anew.
func TestStacksThatAreMadeAnewAreWrittenOnce(t *testing.T) {
	src := &recording{}
	for i := range 5000 {
		r := order(i + 1)
		r.Stack = &event.Stack{Frames: slices.Repeat([]event.Frame{{Func: "main.work", Line: i % 50}}, 40)}
		src.records = append(src.records, r)
	}
	var short bytes.Buffer
	if err := WriteWith(&short, src.rewound(), Options{Memory: memory.NewAccount(nil, 1)}); err != nil {
		t.Fatal(err)
	}
	if roomy := src.file(t); !bytes.Equal(short.Bytes(), roomy) {
		t.Errorf("with little memory the file has %d bytes, and with plenty %d", short.Len(), len(roomy))
	}
}
