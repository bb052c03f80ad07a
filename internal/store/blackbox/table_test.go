package blackbox

import (
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

func TestTableKeepsWhatIsInFlight(t *testing.T) {
	table := &table{new(tableLayout)}
	table.Begin(1, 5, &activity.Name{Method: "GET", Path: "/" + strings.Repeat("é", 300)})
	table.Rename(1, &activity.Name{Method: "GET", Route: "/stuck/{id}", Path: "/" + strings.Repeat("é", 300)})
	var others sync.WaitGroup
	for worker := range uint64(4) {
		others.Go(func() {
			for id := 2 + worker; id < 5*tableSlots; id += 4 {
				table.Begin(id, 6, &activity.Name{Route: "other"})
				table.End(id, 7)
			}
		})
	}
	others.Wait()
	open := table.requests(false)
	if len(open) != 1 || open[0].Work.Name() != "GET /stuck/{id}" || !strings.HasSuffix(open[0].Work.Path, "éé") || table.layout.overflow.Load() != 0 {
		t.Errorf("in flight: %+v", open)
	}
	for id := range uint64(2 * tableSlots) {
		table.Begin(1<<20+id, 8, &activity.Name{})
	}
	if table.layout.overflow.Load() != 8 {
		t.Error("a full table does not say so")
	}
}

// TestRenameChangesTheTag is what keeps a reader from accepting a slot that was renamed while it copied.
func TestRenameChangesTheTag(t *testing.T) {
	table := &table{new(tableLayout)}
	table.Begin(7, 5, &activity.Name{Route: "/a"})
	seen := map[uint64]bool{table.probe(7, 0).tag.Load(): true}
	for range 1000 {
		table.Rename(7, &activity.Name{Route: "/b"})
		seen[table.probe(7, 0).tag.Load()] = true
	}
	open := table.requests(false)
	if table.End(7, 6); len(seen) != 1001 || len(open) != 1 || open[0].ID != 7 || len(table.requests(false)) != 0 {
		t.Errorf("%d tags, and in flight: %+v", len(seen), open)
	}
}

func TestTableWithoutLogLinesIsRead(t *testing.T) {
	table := &table{new(tableLayout)}
	table.layout.magic = tableMagic
	table.Begin(7, 5, &activity.Name{Route: "/a"})
	const size = 256 * (1 + tableSlots)
	if list := parseTable(unsafe.Slice((*byte)(unsafe.Pointer(table.layout)), size)).requests(true); len(list) != 1 || list[0].Work.Route != "/a" {
		t.Errorf("got %+v", list)
	}
}

func FuzzTableAndBeats(f *testing.F) {
	f.Add(begunRecord(death.Served{ID: 1, Work: event.Work{Route: "/a"}}).Payload)
	f.Add(beat{1, 2, []uint64{3}}.record().Payload)
	f.Add([]byte("\x06" + strings.Repeat("\xff", 300)))
	f.Fuzz(func(t *testing.T, data []byte) {
		readBegun(&event.Record{Schema: begunSchema, Payload: data})
		if b := readBeat(data); len(b.inFlight) > len(data) || b.total < 0 {
			t.Errorf("got %+v", b)
		}
		file := make([]byte, tableSize)
		*(*uint64)(unsafe.Pointer(&file[0])) = tableMagic
		copy(file[unsafe.Offsetof(tableLayout{}.slots):], data)
		if list := parseTable(file).requests(true); len(list) > len(data) {
			t.Errorf("got %d requests", len(list))
		}
	})
}
