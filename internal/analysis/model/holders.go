package model

import (
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
)

// HeapWalks is what walks of the heap have found alive, over time. It includes no garbage.
type HeapWalks struct {
	Bytes trend.Series
	// Holders are those that grew by the last walk.
	Holders []*HeapHolder

	earlier []*HeapHolder // those that grew by the walk before
}

// HeapHolder is something that has kept more alive at each of the last few walks.
type HeapHolder struct {
	Path        string
	AllocatedAt Frame // zero if none of it was sampled
	Bytes       int64
	// Grown begins at 0, with the last walk that found no growth.
	Grown trend.Series
	// Goroutines counts those whose stacks hold it, at each walk that found growth.
	Goroutines trend.Series

	id int64
}

// maxHeapHolders is more than go.holders lists for one walk. With it, these tables have a fixed size.
const maxHeapHolders = 32

func (w *HeapWalks) add(r *event.Record) {
	number := func(name string) int64 { return min(max(r.IntField(name, event.KindInt64), 0), 1<<50) }
	n := len(w.Bytes)
	switch {
	case r.Schema.Name == "Walk" && (n == 0 || w.Bytes[n-1].At < r.When()):
		w.Bytes, w.Holders, w.earlier = w.Bytes.Add(r.When(), number("bytes")), nil, w.Holders
	case r.Schema.Name == "Holder" && n > 1 && w.Bytes[n-1].At == r.When() && len(w.Holders) < maxHeapHolders:
		h := &HeapHolder{id: number("id"), Grown: trend.Series{{At: w.Bytes[n-2].At}}}
		for _, earlier := range w.earlier {
			if earlier.id == h.id {
				h = earlier
			}
		}
		h.Path, h.Bytes = r.TextField("path"), number("bytes")
		h.AllocatedAt = Frame{Func: r.TextField("func"), File: r.TextField("file"), Line: int(number("line"))}
		h.Grown, h.Goroutines = h.Grown.Add(r.When(), h.Grown.Last()+number("growth")), h.Goroutines.Add(r.When(), number("goroutines"))
		w.Holders = append(w.Holders, h)
	}
}
