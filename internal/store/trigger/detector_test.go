package trigger

import (
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

func TestCounterMustStayPastItsThreshold(t *testing.T) {
	counters := &event.Schema{Provider: "p", Name: "Counters", Fields: []event.Field{{Name: "n", Type: event.Type{Kind: event.KindUint8}}}}
	other := &event.Schema{Provider: "p", Name: "Other"}
	d := newDetector(&Rule{When: condition(t, "p/Counters n > 5"), For: 2 * time.Second})
	var met []int
	for second, n := range []byte{9, 9, 1, 9, 9, 9, 9, 5, 9} {
		at := int64(second) * int64(time.Second)
		if began, ok := d.see(&event.Record{Schema: counters, Time: at, Payload: []byte{n}}); ok {
			if met = append(met, second); began != at-int64(2*time.Second) {
				t.Errorf("at second %d, it began at %d", second, began)
			}
		}
		// Neither of these says anything about the counter.
		d.see(&event.Record{Schema: other, Time: at})
		d.see(new(event.NewLost(1, at, 1, event.CauseDropped)))
	}
	if want := []int{5, 6}; !slices.Equal(met, want) {
		t.Errorf("met at seconds %v, want %v", met, want)
	}
}
