package query_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/query"
)

func TestThinPastKeepsChartsSmallAndThePresentWhole(t *testing.T) {
	request := &event.Schema{Provider: "Shop", Name: "Order", Role: event.RoleRequest}
	counters := &event.Schema{Provider: "Shop", Name: "Counters", Role: event.RoleCounters}
	other := &event.Schema{Provider: "Shop", Name: "Sale"}
	const seconds, perSecond, present, slow = 3600, 50, 100, 70_003
	var records []event.Record
	for i := range seconds * perSecond {
		r := event.Record{Schema: other, Seq: uint64(i + 1), Time: int64(i) * int64(time.Second/perSecond)}
		switch {
		case i%perSecond == 0:
			r.Schema = counters
		case i%2 == 0:
			r.Schema, r.Ends = request, true
		}
		if r.Seq == slow {
			r.Duration = time.Minute
		}
		records = append(records, r)
	}
	upTo, now := uint64(len(records)-present), time.Unix(seconds, 0)
	past, whole, recentCounters, sawSlow, last := map[*event.Schema]int{}, 0, 0, false, uint64(0)
	for r, err := range event.Records(query.ThinPast(&reusingReader{records: records}, upTo, now)) {
		if err != nil || r.Seq <= last {
			t.Fatalf("after %d: %+v, %v", last, r, err)
		}
		last, sawSlow = r.Seq, sawSlow || r.Seq == slow
		if r.Schema == counters && now.UnixNano()-r.Time <= int64(5*time.Minute) {
			recentCounters++
		}
		if r.Seq > upTo {
			whole++
		} else {
			past[r.Schema]++
		}
	}
	if whole != present || recentCounters != 300 || !sawSlow || past[other] != 1 || past[request] > 800 || past[counters] > 400 {
		t.Errorf("%d of the present, %d recent counters, the slow request %t; of the past %d others, %d requests and %d counters",
			whole, recentCounters, sawSlow, past[other], past[request], past[counters])
	}
}
