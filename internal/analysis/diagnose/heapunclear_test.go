package diagnose

import (
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

func TestUnclearGrowthSaysWhereToLookAndWhatToDo(t *testing.T) {
	for _, c := range []struct {
		name     string
		target   Target
		headroom int64
		want     []string // in this order
	}{
		{"live", liveTarget, 400 << 20, []string{"about every 41s", "watch for 60 seconds", "curl 'http://shop/debug/diag/heap?seconds=10'"}},
		{"a huge heap in a file", Target{File: "f"}, 8 << 30, []string{"watch for 130 seconds", "ask the running process for /heap"}},
	} {
		f := &facts{from: 0, to: 10e9, target: c.target, readings: []reading{
			{at: 0, heapBytes: 4 << 30},
			{at: 10e9, heapBytes: 4<<30 + 100<<20, liveBytes: 4 << 30, goalBytes: 4<<30 + c.headroom},
		}}
		f.places.byFunc = map[string]*place{
			"encode":   {at: words.Frame{Func: "main.encode"}, allocated: 80 << 20, heap: heapBytes{live: 1 << 20, freed: 9 << 30}},
			"fresh":    {at: words.Frame{Func: "main.fresh"}, allocated: 12 << 20},
			"remember": {at: words.Frame{Func: "main.remember"}, allocated: 8 << 20, heap: heapBytes{live: 3 << 30}},
		}
		why := f.whyGrowthIsUnclear()
		rest := why
		for _, phrase := range append([]string{"main.remember, whose earlier allocations stayed alive", "main.fresh", "main.encode"}, c.want...) {
			var found bool
			if _, rest, found = strings.Cut(rest, phrase); !found {
				t.Fatalf("%s: %q is missing or out of order: %s", c.name, phrase, why)
			}
		}
	}
}
