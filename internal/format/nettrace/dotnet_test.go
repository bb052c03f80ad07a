package nettrace

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// view is a file as a reader sees it that knows NetTrace but not our layout.
type view struct {
	rows    []viewRow
	threads map[uint64]bool
	lost    uint64
	// batches has the offset at which each event block ends, and the rows up to there.
	batches [][2]int
}

type viewRow struct {
	provider, name string
	thread         uint64
	time           int64
	stack, payload []byte
}

// foreignView parses a file, and fails the test where it breaks a rule of NetTrace.
func foreignView(t *testing.T, file []byte) *view {
	t.Helper()
	v := &view{threads: map[uint64]bool{}}
	types, stacks := map[uint64]viewRow{}, map[uint64][]byte{}
	var sequence uint32
	var now int64
	for in := (scanner{rest: file[20:]}); in.more(); {
		size, kind := in.fixed(3), in.fixed(1)
		s := scanner{rest: in.take(size)}
		switch kind {
		case blockThreads:
			for s.more() {
				row := s.sized()
				v.threads[row.uvarint()] = true
			}
		case blockMetadata:
			for s.sized(); s.more(); {
				row := s.sized()
				id, provider, _, name := row.uvarint(), row.string(), row.uvarint(), row.string()
				types[id] = viewRow{provider: provider, name: name}
			}
		case blockStacks:
			for id, _ := s.fixed(4), s.fixed(4); s.more(); id++ {
				stacks[id] = s.take(s.fixed(4))
			}
		case blockSequencePoint:
			clear(stacks)
		case blockEvents:
			_, earliest, latest := s.fixed(4), int64(s.fixed(8)), int64(s.fixed(8))
			var h rowHeader
			var number, size uint64
			for s.more() {
				flags := s.fixed(1)
				optional := func(bit uint64, into *uint64) {
					if flags&bit != 0 {
						*into = s.uvarint()
					}
				}
				var jump, ignored uint64
				optional(1, &h.metadata)
				optional(2, &jump)
				optional(2, &ignored)
				optional(2, &ignored)
				optional(4, &h.thread)
				optional(8, &h.stack)
				h.time += int64(s.uvarint())
				optional(16, &h.labels)
				optional(128, &size)
				number += jump + 1
				v.lost += uint64(uint32(number) - sequence - 1)
				row, declared := types[h.metadata]
				stack, stacked := stacks[h.stack]
				if !declared || !v.threads[h.thread] || h.stack != 0 && !stacked || h.time < max(now, earliest) || h.time > latest {
					t.Fatalf("row %d is out of order or refers to nothing: %+v", len(v.rows), h)
				}
				sequence, now = uint32(number), h.time
				row.thread, row.time, row.stack, row.payload = h.thread, h.time, stack, s.take(size)
				v.rows = append(v.rows, row)
			}
			v.batches = append(v.batches, [2]int{len(file) - len(in.rest), len(v.rows)})
		}
		if s.bad || in.bad {
			t.Fatalf("a block of kind %d is malformed", kind)
		}
	}
	return v
}

// charges adds up time by leaf function as dotnet-trace does: a sample lasts until
// its thread's next one, whatever its stack.
func (v *view) charges() map[string]time.Duration {
	names, previous, total := map[uint64]string{}, map[uint64]viewRow{}, map[string]time.Duration{}
	for _, row := range v.rows {
		switch s := (scanner{rest: row.payload}); {
		case row.name == "ProcessSymbol":
			_, _, start, _ := s.uvarint(), s.uvarint(), s.uvarint(), s.uvarint()
			names[start] = string(s.sized().rest)
		case strings.HasSuffix(row.provider, "SampleProfiler"):
			if p, ok := previous[row.thread]; ok {
				leaf := scanner{rest: p.stack}
				total[names[leaf.fixed(8)]] += time.Duration(row.time - p.time)
			}
			previous[row.thread] = row
		}
	}
	return total
}

func TestDotnetTraceSeesTheWeights(t *testing.T) {
	for name, gap := range map[string]time.Duration{"mostly idle": 200 * time.Millisecond, "one core": 5 * time.Millisecond, "many cores": 50 * time.Microsecond} {
		t.Run(name, func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(1, 2))}
			src, want, now := &recording{}, map[string]time.Duration{}, epoch
			for i := range 20_000 {
				r := event.Record{Schema: cpuSchema, Seq: uint64(i + 1)}
				leaf, weight := pick(g, "a", "a", "b", "c"), time.Duration(g.Int64N(1e7))
				if i%10 == 5 {
					r.Schema = wallSchema // which must not be added to CPU time
				} else {
					want[leaf] += weight
				}
				if i%20 == 0 { // samples come in bursts
					now += 20 * int64(gap)
				}
				r.Time, r.Payload = now, le.AppendUint64(nil, uint64(weight))
				r.Stack = &event.Stack{Frames: []event.Frame{{Func: leaf, Line: g.IntN(50)}, {Func: "main"}}}
				src.records = append(src.records, r)
			}
			v := foreignView(t, src.file(t))
			if got := v.charges(); !maps.Equal(got, want) {
				t.Errorf("charged %v, want %v", got, want)
			}
			if len(v.threads) > 300 {
				t.Errorf("%d threads", len(v.threads))
			}
		})
	}
}

func TestOtherReadersSeeLossesButNotFilters(t *testing.T) {
	at := func(n int) int64 { return order(n).Time }
	src := &recording{records: []event.Record{
		event.NewLost(5, at(5), 5, event.CauseEvicted), order(6), order(100), {},
		event.NewLost(112, at(112), 12, event.CauseDropped), order(113),
	}}
	if lost := foreignView(t, src.file(t)).lost; lost != 17 {
		t.Errorf("the numbering shows %d lost, want 17", lost)
	}
}

func TestMethodsKeepTheirNamesInDotnetTrace(t *testing.T) {
	stack := &event.Stack{Frames: []event.Frame{{Func: "net/http.(*Server).Serve"}}}
	src := &recording{records: []event.Record{{Schema: cpuSchema, Time: epoch, Payload: le.AppendUint64(nil, 5), Stack: stack}}}
	if got := foreignView(t, src.file(t)).charges(); got["net/http.*Server.Serve"] != 5 {
		t.Errorf("charged %v", got)
	}
}

func TestRandomFilesKeepTheRules(t *testing.T) {
	for seed := range uint64(30) {
		foreignView(t, randomRecording(seed, 300).file(t))
	}
}
