package rt

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/internal/memory"

	"github.com/diagpipe/diagpipe/internal/event"
)

const panicText = `panic: two
	lines [recovered, repanicked]

goroutine 9 [running labels:{"a": "route: no", "route": "GET /x/{id}"}]:
panic({0x4a0, 0x4e0})
	/go/src/runtime/panic.go:860 +0x13a
main.(*cart[...]).add(0xc000, {0x1, 0x2})
	C:/my shop/cart.go:12 +0x1d fp=0xc0 sp=0xc0 pc=0x40
...12 frames elided...
created by main.serve in goroutine 7
	/shop/main.go:30 +0x5

goroutine 6 [select]:
main.other()
	/shop/main.go:50 +0x5

goroutine 7 [sleep]:
main.serve()
	/shop/main.go:31 +0x5
`

var crashTexts = []struct {
	text      string
	kind      CrashKind
	message   string
	bystander bool
}{
	{panicText, CrashPanic, "two\nlines", false},
	{"panic: cut sho", CrashPanic, "cut sho", false},
	{"\ngoroutine 5 [running]:\ninternal/runtime/maps.fatal({0x1, 0x2})\n\t/p.go:1 +0x1\n", CrashFatal, "concurrent use of a map that is being written", false},
	{"\nruntime stack:\nruntime.throw({0x1})\n\t/p.go:1\nruntime.newstack()\n\t/s.go:2\n\ngoroutine 5 gp=0xc m=0 mp=0x1 [running]:\nmain.f()\n", CrashStackOverflow, "stack overflow", false},
	{"\nruntime stack:\nruntime.throw({0x1})\n\t/p.go:1\nruntime.sysMapOS(0x1)\n\t/s.go:2\n", CrashOutOfMemory, "out of memory", true},
	{"\ngoroutine 5 [running]:\nruntime.throw({0x1})\n\t/p.go:1\nruntime.badPointer()\n", CrashFatal, "", true},
	{"SIGSEGV: segmentation violation\nPC=0x1 m=0 sigcode=1 addr=0x0\nsignal arrived during cgo execution\n", CrashFault, "SIGSEGV: segmentation violation, in C code", false},
	{"SIGABRT: abort\nPC=0x1 m=0 sigcode=0\nsignal arrived during cgo execution\n", CrashSignal, "SIGABRT: abort", true},
	{"Exception 0xc0000005 0x0 0x0 0x7ff6\nPC=0x7ff6\n", CrashFault, "exception 0xc0000005", false},
	{"root:x:0:0:root:/root:/bin/sh\n", "", "", false},
}

func TestCrashKinds(t *testing.T) {
	for _, want := range crashTexts {
		c, ok := ParseCrash(want.text)
		if c.Kind != want.kind || c.Message != want.message || ok != (want.kind != "") || c.MayBeBystander() != want.bystander {
			t.Errorf("%q gave %+v, %v", want.text, c, ok)
		}
	}
}

func TestCrashGoroutines(t *testing.T) {
	c, _ := ParseCrash(panicText)
	g := c.Goroutine
	if g.ID != 9 || g.CreatorID != 7 || g.Route != "GET /x/{id}" || g.CreatedBy.Line != 30 || len(g.Stack) != 2 ||
		g.Stack[1] != (event.Frame{Func: "main.(*cart[...]).add", File: "C:/my shop/cart.go", Line: 12}) || len(c.Creator) != 1 || c.Creator[0].Line != 31 {
		t.Errorf("got %+v", c)
	}
	for header, want := range map[string]string{`[running] {a: b, route: "GET /"}:`: "GET /", `[running] {route: Reindex}:`: "Reindex", `[running] {a: route}:`: ""} {
		if got := RouteLabel(header); got != want {
			t.Errorf("%s has the route %q, want %q", header, got, want)
		}
	}
}

func TestGoroutineID(t *testing.T) {
	text := make([]byte, 64)
	g, _ := ParseGoroutineHeader(string(text[:runtime.Stack(text, false)]))
	if got := GoroutineID(); Fast && got != g.ID || !Fast && got != 0 {
		t.Errorf("got %d, and the traceback says %d", got, g.ID)
	}
}

func underCalls(n int, f func()) {
	if n == 0 {
		f()
		return
	}
	underCalls(n-1, f)
}

func TestFindPanicInACrowd(t *testing.T) {
	release := make(chan struct{})
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer close(release)
	for range 20_000 {
		crowd.Go(func() { <-release })
	}
	if roomy, tight := FindPanic(memory.NewLimit(256<<20)), FindPanic(memory.NewLimit(memory.MinLimit)); roomy != NoPanic || tight != MaybePanic {
		t.Errorf("with room it answers %d, and with none %d", roomy, tight)
	}
}

func TestFindPanic(t *testing.T) {
	began, seen := make(chan PanicState), make(chan struct{})
	go underCalls(300, func() {
		began <- NoPanic
		<-seen
	})
	if <-began; FindPanic(nil) != MaybePanic {
		t.Error("a stack that was cut was taken for proof")
	}
	go underCalls(300, func() {
		defer func() {
			underCalls(60, func() {
				began <- FindPanic(nil)
				<-seen
			})
			_ = recover()
			close(began)
		}()
		panic("now")
	})
	if own, other := <-began, FindPanic(nil); own != Panicking || other != Panicking {
		t.Errorf("its own goroutine saw %d, and another %d", own, other)
	}
	close(seen)
	<-began
}

func TestWhereAPanicBegan(t *testing.T) {
	const (
		dying  = "\n\ngoroutine 1 [running]:\nmain.wait()\n\t/m.go:9 +0x1\n"
		header = "\n\tgoroutine 7 [running]:"
		stack  = "\n\truntime/debug.Stack()\n\t\t/s.go:1 +0x1\n\tmain.catch()\n\t\t/m.go:2\n\tpanic({0x1, 0x2})\n\t\t/p.go:3\n\tmain.work(...)\n\t\t/m.go:4\n\t"
	)
	for text, want := range map[string][2]string{
		"panic: recovered from errgroup.Group: boom" + header + stack + dying:                                      {"boom", "main.work"},
		"panic: boom\n\tmain.catch\n\t\t/m.go:2\n\truntime.gopanic\n\t\t/p.go:3\n\tmain.work\n\t\t/m.go:4" + dying: {"boom", "main.work"},
		"panic: boom\n\tmain.open\n\t\t/m.go:2" + dying:                                                            {"boom\nmain.open\n\t/m.go:2", "main.wait"},
		"panic: boom [recovered]\n\tpanic: wrapped" + header + stack + dying:                                       {"boom", "main.wait"},
	} {
		c, _ := ParseCrash(text)
		origin := slices.DeleteFunc(c.Origin, func(f event.Frame) bool { return f.Func == panicFunc })
		if got := [2]string{c.Message, origin[0].Func}; got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func FuzzParseCrash(f *testing.F) {
	for _, c := range crashTexts {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, ok := ParseCrash(text); ok != (c.Kind != "") || c.Allocating < 0 || len(c.Goroutine.Stack) > len(text) {
			t.Errorf("got %+v, %v", c, ok)
		}
	})
}
