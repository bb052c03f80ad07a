package pprofcompat

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gopprof"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// delta returns the change in a profile while during runs.
func delta(t *testing.T, r Request, during func()) *profile.Profile {
	t.Helper()
	p, err := r.Delta(func() error { during(); return nil })
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// valueIn sums the last value of the samples with a function whose name holds part.
func valueIn(p *profile.Profile, part string) (total int64) {
	for _, s := range p.Sample {
		var names string
		for _, l := range s.Location {
			for _, line := range l.Line {
				names += line.Function.Name + " "
			}
		}
		if strings.Contains(names, part) {
			total += s.Value[len(s.Value)-1]
		}
	}
	return total
}

func contend() {
	var mu sync.Mutex
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			mu.Lock()
			time.Sleep(10 * time.Millisecond)
			mu.Unlock()
		})
	}
	all.Wait()
}

var kept [][]byte

//go:noinline
func keepEarly() { kept = append(kept, make([]byte, 16<<20)) }

//go:noinline
func keepLate() { kept = append(kept, make([]byte, 16<<20)) }

func TestHeapDeltaHoldsOnlyItsWindow(t *testing.T) {
	defer func() { kept = nil }()
	keepEarly()
	p := delta(t, Request{Profile: pprof.Lookup("heap"), GC: true}, keepLate)
	if early, late := valueIn(p, "keepEarly"), valueIn(p, "keepLate"); early != 0 || late < 16<<20 || p.DurationNanos <= 0 {
		t.Errorf("%d bytes from before the window and %d from within its %d ns", early, late, p.DurationNanos)
	}
}

// golang/go#23401: contention profiles switch on for the request, and the host's rates come back.
func TestMutexWindows(t *testing.T) {
	r := Request{Profile: pprof.Lookup("mutex")}
	for _, hosts := range []int{0, 1} {
		runtime.SetMutexProfileFraction(hosts)
		outer := delta(t, r, func() {
			delta(t, r, func() {}) // a window that closes must not end the other
			contend()
		})
		if now := runtime.SetMutexProfileFraction(0); valueIn(outer, "contend") == 0 || now != hosts {
			t.Errorf("from a fraction of %d: %d ns of contention, and %d afterwards", hosts, valueIn(outer, "contend"), now)
		}
	}

	delta(t, r, func() { runtime.SetMutexProfileFraction(7) })
	if now := runtime.SetMutexProfileFraction(0); now != 7 {
		t.Errorf("the host set 7 during the window, and has %d after it", now)
	}

	gone := errors.New("the client left")
	if _, err := r.Delta(func() error { return gone }); !errors.Is(err, gone) || runtime.SetMutexProfileFraction(0) != 0 {
		t.Errorf("after %v the profile must be off", err)
	}
}

func TestBlockWindows(t *testing.T) {
	zero, one := 0, 1
	for _, c := range []struct {
		name     string
		hosts    int
		declared *int
	}{
		{"declared off", 0, &zero},
		{"off", 0, nil},
		{"declared on", 1, &one},
		{"on", 1, nil},
		{"on at a coarse rate", int(5 * time.Millisecond), nil},
		{"off again", 0, nil},
	} {
		runtime.SetBlockProfileRate(c.hosts)
		p := delta(t, Request{Profile: pprof.Lookup("block"), BlockRate: c.declared}, contend)
		before := blockEvents()
		contend()
		if stillOn := blockEvents() > before; valueIn(p, "contend") == 0 || stillOn != (c.hosts > 0) || len(p.Comments) != 1 {
			t.Errorf("%s: %d ns of waiting; on afterwards: %v; %q", c.name, valueIn(p, "contend"), stillOn, p.Comments)
		}
	}
}

func TestIndexKeepsNamesAsText(t *testing.T) {
	const name = `javascript:a/<b>"?#`
	if pprof.Lookup(name) == nil {
		pprof.NewProfile(name)
	}
	const want = `<a href="./javascript:a/%3Cb%3E%22%3F%23?debug=1">javascript:a/&lt;b&gt;&#34;?#</a>`
	if page := string(Index()); !strings.Contains(page, want) {
		t.Errorf("%s is not in:\n%s", want, page)
	}
}

func FuzzSymbols(f *testing.F) {
	f.Add("0x0+junk++99999999999999999999999")
	pc := reflect.ValueOf(ReadAddresses).Pointer()
	f.Fuzz(func(t *testing.T, others string) {
		addresses, err := ReadAddresses(strings.NewReader(fmt.Sprintf("%s+%#x\n", others, pc)), nil)
		var text strings.Builder
		if err != nil || WriteSymbols(&text, addresses) != nil {
			t.Fatal(err)
		}
		answer := text.String()
		if !strings.HasPrefix(answer, "num_symbols: 1\n") || !strings.HasSuffix(answer, "pprofcompat.ReadAddresses\n") {
			t.Errorf("answer = %q", answer)
		}
	})
}

func TestWhatGrowsIsCharged(t *testing.T) {
	full := memory.NewAccount(nil, 1)
	question := strings.Repeat(fmt.Sprintf("%#x+", reflect.ValueOf(gopprof.Parse).Pointer()), 100_000)
	if _, err := ReadAddresses(strings.NewReader(question), full); fault.KindOf(err) != fault.Limit {
		t.Errorf("many addresses give %v", err)
	}
	if _, err := (Request{Profile: pprof.Lookup("heap"), Memory: full}).Read(); fault.KindOf(err) != fault.Limit {
		t.Errorf("parsing a profile gives %v", err)
	}
}
