package rules_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// outside returns a recording in which some figures of go.memory grow at a pace until a time.
func outside(perSecond int64, until time.Duration, figures ...string) *scripted.Recording {
	r := scripted.New(6 * time.Second)
	for at := time.Duration(0); at <= 6*time.Second; at += 300 * ms {
		v := scripted.Values{"mostMapped": "/data/index"}
		for _, name := range []string{"cHeap", "mappedFiles", "anonymous", "threadStacks", "shared", "sharedUnnamed", "fileMappings"} {
			v[name] = 0
		}
		for _, name := range figures {
			v[name] = int64(float64(perSecond) * min(at, until).Seconds())
		}
		r.Add(at, v.Record("go.memory/Resident", ""))
	}
	return r
}

func TestMemoryOutsideGo(t *testing.T) {
	const ever = time.Hour
	for _, c := range []struct {
		name, want string
		r          *scripted.Recording
		phrase     string
	}{
		{"C's heap", "native-memory", outside(2*mib, ever, "cHeap"), "by 2.00MiB a second, mostly in C's heap"},
		{"stacks", "native-memory", outside(2*mib, ever, "threadStacks"), "the stacks of threads"},
		{"segments", "native-memory", outside(2*mib, ever, "shared", "sharedUnnamed"), "shared memory"},
		{"files are mapped and never unmapped", "native-memory", outside(20, ever, "fileMappings"), "The most are of /data/index"},
		{"a database opens a few files", "", outside(2, ever, "fileMappings"), "Nothing stands out"},
		{"a mapped file is read", "", outside(200*mib, ever, "mappedFiles"), "Nothing stands out"},
		{"a file in memory is read", "", outside(200*mib, ever, "shared"), "Nothing stands out"},
		{"a cache has filled", "", outside(20*mib, 3*time.Second, "anonymous"), "Nothing stands out"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, c.r.Counters(nil), c.want, c.phrase) })
	}
	expect(t, outside(2*mib, ever, "cHeap").Counters(steady(container(100, 200, 200))), "native-memory!", "limit of 200MiB", "Only the execution trace")

	rises := func(at time.Duration, v scripted.Values) { v["rssBytes"] = int64(70*mib + 10*mib*at.Seconds()) }
	expect(t, scripted.New(6*time.Second).Counters(rises), "?native-memory", "go.memory")
}

func TestAFrequentTrivialCallOfCIsNotTheLikeliest(t *testing.T) {
	r := outside(2*mib, time.Hour, "cHeap").Counters(nil)
	for g := r.Start(0, "main.main"); g.Now < 5*time.Second; g.WaitFor(100*ms, scripted.Sleep) {
		for range 5 {
			g.Syscall(time.Microsecond, "runtime.cgocall main._Cfunc_add main.count:3")
		}
		g.Syscall(ms/10, "runtime.cgocall main._Cfunc_render main.draw:8")
	}
	expect(t, r, "native-memory", "The likeliest is main.draw (main.go:8)")
}

// walked returns a recording with five walks and no collection. A holder grows by some bytes at
// each, and the whole by others. Its samples show only allocation that no collection has seen.
func walked(growth, wholeGrowth [4]int64, goroutinesGrow int) *scripted.Recording {
	r := scripted.New(10 * time.Second).Counters(func(at time.Duration, v scripted.Values) {
		v["gcCycles"], v["heapBytes"] = 10, int64(900*mib+4*mib*at.Seconds())
	})
	r.Heap(func(at time.Duration) (int64, int64, int64) { return 900 * mib, int64(4 * mib * at.Seconds()), 0 }, "main.load:5")
	r.Allocate(4*mib, "main.load:5")
	whole := int64(900 * mib)
	r.Add(500*ms, scripted.Values{"bytes": whole}.Record("go.holders/Walk", ""))
	for i, grown := range growth {
		at := 2500*ms + time.Duration(i)*2*time.Second
		whole += wholeGrowth[i]
		r.Add(at, scripted.Values{"bytes": whole}.Record("go.holders/Walk", ""))
		if grown > 0 {
			r.Add(at, scripted.Values{
				"id": 1, "bytes": 80 * mib, "growth": grown, "path": "main.seen -> map[int]string", "goroutines": i * goroutinesGrow,
				"func": "main.remember", "file": "/src/main.go", "line": 8,
			}.Record("go.holders/Holder", ""))
		}
	}
	return r
}

func TestWalksTellALeakFromGarbage(t *testing.T) {
	each := func(bytes int64) [4]int64 { return [4]int64{bytes, bytes, bytes, bytes} }
	for _, c := range []struct {
		name, want string
		r          *scripted.Recording
		phrase     string
	}{
		{"a slow leak", "heap-growth", walked(each(mib/2), each(mib/2), 0), "main.remember (main.go:8) grew by 2.00MiB in 8.00s, to 80.0MiB"},
		{"a very slow one", "(heap-growth)", walked(each(mib/16), each(mib/16), 0), "It is kept by main.seen"},
		{"garbage from a line that once loaded much", "", walked(each(0), each(0), 0), "Nothing stands out"},
		{"a cache that has filled", "", walked([4]int64{mib, mib, mib}, [4]int64{mib, mib, mib}, 0), "Nothing stands out"},
		{"memory that changes hands", "", walked(each(mib), each(0), 0), "Nothing stands out"},
		{"more clients", "", walked(each(mib), each(mib), 10), "Nothing stands out"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, c.r, c.want, c.phrase, "no:Cannot tell heap-growth") })
	}
	expect(t, walked(each(0), each(0), 0).Without("go.holders"), "heap-growth", "probably")
}

func TestALeakShowsThoughTheRecordingWasSlowToStop(t *testing.T) {
	const watched = 4 * time.Second
	r := scripted.New(9 * time.Second)
	for at := time.Duration(0); at <= watched; at += scripted.Period {
		r.Add(at, scripted.Values{"interval": min(at, scripted.Period), "heapLiveBytes": 30 * mib}.Record(scripted.Counters+"/Counters", "counters"))
	}
	r.Heap(func(at time.Duration) (live, recent, freed int64) {
		return 10*mib + int64(min(at, watched)/ms)*mib/100, 0, 0
	}, "main.remember:8")
	r.Allocate(10*mib, "main.remember:8")
	has(t, kinds(diagnose(t, r).Findings), "heap-growth")
}
