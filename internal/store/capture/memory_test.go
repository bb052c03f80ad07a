package capture

import (
	"fmt"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/memory"

	"github.com/diagpipe/diagpipe/internal/event"
)

// ledger is a budget without a limit, which remembers its peak.
type ledger struct{ used, peak int64 }

func (l *ledger) Reserve(n int64) bool {
	l.used += n
	l.peak = max(l.peak, l.used)
	return true
}

func (l *ledger) Release(n int64) { l.used -= n }

func TestTablesAreChargedAndGivenBack(t *testing.T) {
	const count = 3000
	src := kilobytes(count)
	for i := range src.records { // three times what the tables may hold
		src.records[i].Labels = []event.Label{{Key: "k", Value: fmt.Sprint(i, strings.Repeat("x", 4000))}}
	}
	var budget ledger
	check := func(what string) {
		if budget.used != 0 || budget.peak < writerTables/2 || budget.peak > writerTables*5/4 {
			t.Errorf("%s took %d bytes at most, and kept %d", what, budget.peak, budget.used)
		}
		budget.peak = 0
	}
	s := InFolder(memory.NewLimit(0), t.TempDir(), 0)
	s.writing, s.reading = &budget, &budget
	id := save(t, s, src)
	check("saving")
	if got := len(read(t, s, id, event.ReadOptions{})); got != count {
		t.Errorf("read %d records of %d", got, count)
	}
	check("reading")
}
