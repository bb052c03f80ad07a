//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package gowaits_test

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/parse"
	_ "github.com/diagpipe/diagpipe/internal/provider/gowaits"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// watch records go.waits, and gives each look to done until that returns true. It reports whether it did.
func watch(t *testing.T, o session.Options, arguments string, done func(*event.WaitLook) bool) bool {
	t.Helper()
	store := session.NewStore(o)
	defer store.Close()
	s := must(store.Start(session.Config{Filters: must(parse.Providers("go.waits:::" + arguments)), Duration: 15 * time.Second}))
	cursor := s.Read(t.Context(), event.ReadOptions{Follow: true})
	defer cursor.Close()
	var looks event.WaitLooks
	for record, err := range event.Records(cursor) {
		if err != nil {
			t.Fatal(err)
		}
		if look := looks.Add(record); look != nil && done(look) {
			return true
		}
	}
	t.Log("notes:", cursor.Info().Notes)
	return false
}

func short(name string) string {
	return strings.NewReplacer("(*", "", ")", "").Replace(name[strings.LastIndex(name, "_test.")+len("_test."):])
}

// tell gives each root as a line: its verdict, its pattern, its culprits and what its links wait for.
func tell(look *event.WaitLook) (lines []string) {
	for _, root := range waitgraph.Roots(look, waitgraph.Options{Program: frames.Here()}) {
		var culprits, objects []string
		for _, c := range root.Culprits {
			culprits = append(culprits, short(c.Frame.Func)+map[bool]string{true: "?"}[c.Guess])
		}
		for _, link := range root.Links {
			if o := link.Waits; o != nil {
				objects = append(objects, fmt.Sprintf("%s %s %d/%d", o.Kind, strings.TrimPrefix(o.Name, "gowaits_test."), o.Count, o.Capacity))
			}
		}
		slices.Sort(culprits)
		slices.Sort(objects)
		goroutines := root.Goroutines()
		if root.Pattern == waitgraph.NoSender && goroutines > 40 {
			goroutines = 50 // a word that is left over on a running goroutine's stack may seem to reach a few
		}
		lines = append(lines, fmt.Sprint([]string{"deadlock", "stuck", "leak"}[root.Verdict], " ", root.Pattern, " ", culprits, objects, goroutines))
	}
	return lines
}

// kept makes what the hangs wait for reachable, as it is in most programs.
var kept []any

func keep[T any](v T) T {
	kept = append(kept, v)
	return v
}

// plant returns what is to be told of its hangs.
var plant = sync.OnceValue(func() []string {
	l, both := keep(&ledger{new(account), new(account)}), new(sync.WaitGroup)
	both.Add(2)
	go l.charge(both)
	go l.refund(both)

	go keep(new(station)).planCharge()

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	deaf := keep(must(net.Dial("tcp", listener.Addr().String())))
	go keep(&hub{peers: []net.Conn{must(listener.Accept())}}).broadcast()

	c := keep(new(cache))
	c.evict(1)
	go c.size()

	go retry(keep(new(sync.Mutex)), []int{0, 3, 1})
	go keep(&mailer{queue: make(chan string, 1)}).post()
	for range 12 {
		go enqueue()
	}

	g, in := keep(new(gate)), new(sync.WaitGroup)
	g.opened.L = &g.mu
	for _, innocent := range []func(*sync.WaitGroup){g.awaitOpening, g.passUnlocked, g.leave, g.skip} {
		in.Add(1)
		go innocent(in)
	}
	in.Wait()
	go g.guard()

	go keep(new(settings)).get()
	rw := keep(new(sync.RWMutex))
	go readThrough(rw.RLocker(), rw)

	go tryAndHold(keep(new(sync.Mutex)))

	go register()

	db := keep(new(store))
	in.Add(1)
	go readAndRest(db, in)
	in.Wait()
	go backUp(db)

	var pipe [2]int
	must(0, syscall.Pipe2(pipe[:], syscall.O_CLOEXEC)) // blocking, as standard error is
	log := slog.New(slog.NewTextHandler(keep(os.NewFile(uintptr(pipe[1]), "log")), nil))
	go reportUsage(log)
	go reportUsage(log)

	go awaitNil()
	for range 50 {
		go awaitReply()
	}
	return []string{
		"deadlock opposite-orders [ledger.charge ledger.refund] [mutex account.mu 0/0 mutex account.mu 0/0] 2",
		"deadlock read-lock-twice [station.planCharge] [rwmutex station.mu 1/0] 3",
		"stuck holder-blocked [hub.broadcast] [socket " + deaf.LocalAddr().String() + " 0/0] 6",
		"deadlock never-released [cache.evict?] [mutex cache.mu 0/0] 1",
		"deadlock locked-twice [retry?] [mutex  0/0] 1",
		"deadlock mixed-cycle [mailer.deliver? mailer.post] [channel mailer.queue 1/1 mutex mailer.mu 0/0] 2",
		"stuck no-receiver [enqueue?] [channel " + global("outbox") + " 2/2] 10",
		"stuck holder-blocked [gate.guard] [channel " + global("never") + " 0/0] 2",
		"deadlock locked-twice [settings.get] [once settings.once 0/0] 1",
		"stuck holder-blocked [readThrough?] [channel " + global("never") + " 0/0] 2",
		"stuck holder-blocked [tryAndHold?] [channel " + global("never") + " 0/0] 2",
		"stuck holder-blocked [register] [channel " + global("never") + " 0/0] 2",
		"stuck holder-blocked [backUp? store.begin?] [channel " + global("never") + " 0/0] 2",
		"stuck holder-blocked [reportUsage] [pipe  0/0] 2",
		"leak nil-channel [awaitNil?] [] 1",
	}
})

// global is what a variable is called. "go test" leaves the symbols out, unless it keeps the program.
func global(name string) string {
	program := must(elf.Open("/proc/self/exe"))
	defer program.Close()
	if program.Section(".symtab") != nil {
		return name
	}
	return ""
}

// expect waits for a look that tells just what is planted, and more.
func expect(t *testing.T, o session.Options, arguments string, more ...string) (look *event.WaitLook) {
	t.Helper()
	want := slices.Sorted(slices.Values(append(more, plant()...)))
	var got []string
	if !watch(t, o, arguments, func(l *event.WaitLook) bool {
		look, got = l, slices.Sorted(slices.Values(tell(l)))
		return slices.Equal(got, want)
	}) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return look
}

func TestTellsEachHangFromItsRoot(t *testing.T) {
	s := new(solver)
	defer s.stop.Store(true)
	go s.solve()
	var told []string
	isRunning := func(line string) bool { return strings.HasPrefix(line, "stuck holder-running [solver.solve") }
	if !watch(t, session.Options{}, "interval=50ms", func(l *event.WaitLook) bool { told = tell(l); return slices.ContainsFunc(told, isRunning) }) {
		t.Errorf("a holder that runs is not among %q", told)
	}
	s.stop.Store(true)

	look := expect(t, session.Options{}, "interval=50ms")
	if name := global("registry"); name != "" && !slices.ContainsFunc(look.Objects, func(o event.WaitObject) bool { return o.Name == "gowaits_test."+name }) {
		t.Errorf("a mutex that is a variable has no name: %v", look.Objects)
	}
	for _, h := range look.Holders {
		if h.Role == event.HoldsLock && !h.Guess && strings.HasSuffix(frames.LockCaller(h.Stack.Frames).Func, ".refund") {
			at := frames.LockCaller(h.Stack.Frames)
			if line := strings.Split(string(must(os.ReadFile(path.Base(at.File)))), "\n")[at.Line-1]; line != "\tto.mu.Lock()" {
				t.Errorf("refund's lock was taken by %q", line)
			}
			if g := look.Groups[h.Group]; !strings.Contains(g.Creator.File, "provider_test.go") || g.For <= 0 {
				t.Errorf("refund was started at %v and has waited %v", g.Creator, g.For)
			}
			return
		}
	}
	t.Error("refund is no holder")
}

func TestWalksOnlyWhereAllowed(t *testing.T) {
	if look := expect(t, session.Options{NoHeapWalk: true}, "interval=50ms;walk=true"); look.Walk != event.WalkForbidden {
		t.Errorf("the walk is %q", look.Walk)
	}
	look := expect(t, session.Options{}, "interval=50ms;walk=true", "leak no-sender [awaitReply?] [channel  0/0] 50")
	if look.Walk != event.WalkDone {
		t.Errorf("the walk is %q", look.Walk)
	}
}

func TestHealthyWaitsGiveNothing(t *testing.T) {
	planted := plant()
	expect(t, session.Options{}, "interval=50ms")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	jobs, ids := keep(make(chan int)), keep(make(chan int))
	var busy sync.Mutex
	var busyRW sync.RWMutex
	for range 20 {
		running.Go(func() { pprof.Do(ctx, pprof.Labels("pool", "idle"), func(context.Context) { idle(ctx, jobs) }) })
		for _, l := range []sync.Locker{&busy, &busyRW, busyRW.RLocker()} {
			running.Go(func() {
				for ctx.Err() == nil {
					l.Lock()
					time.Sleep(time.Millisecond)
					l.Unlock()
				}
			})
		}
	}
	running.Go(func() { ids <- 1 })
	defer func() { <-ids }()
	go func() { select {} }()
	go func() {
		for range time.Tick(time.Hour) {
		}
	}()

	looks, sawIdle := 0, false
	watch(t, session.Options{}, "interval=150ms;walk=true", func(look *event.WaitLook) bool {
		for _, line := range tell(look) {
			if !slices.Contains(planted, line) && !strings.Contains(line, "awaitReply") {
				t.Error("a false alarm:", line)
			}
		}
		sawIdle = sawIdle || slices.ContainsFunc(look.Groups, func(g event.Waiters) bool {
			return g.Count == 20 && len(g.On) == 2 && slices.Equal(g.Labels, []event.Label{{Key: "pool", Value: "idle"}})
		})
		looks++
		return looks >= 3 && sawIdle
	})
	if !sawIdle {
		t.Error("the idle workers were never one group, with their label and two channels")
	}
}

func idle(ctx context.Context, jobs chan int) {
	select {
	case <-jobs:
	case <-ctx.Done():
	}
}

// A file has all that the session had, and a look that has lost a record is passed over.
func TestLooksComeBackFromAFile(t *testing.T) {
	expect(t, session.Options{}, "interval=50ms")
	store := session.NewStore(session.Options{})
	defer store.Close()
	var whole event.WaitLooks
	s := must(store.Start(session.Config{Filters: must(parse.Providers("go.waits:::interval=50ms")), Duration: time.Minute,
		StopOn: func(r *event.Record) bool { return whole.Add(r) != nil }}))
	cursor := s.Read(t.Context(), event.ReadOptions{Follow: true})
	defer cursor.Close()
	var file bytes.Buffer
	if err := nettrace.Write(&file, cursor); err != nil {
		t.Fatal(err)
	}

	var looks, lossy event.WaitLooks
	for record, err := range event.Records(must(nettrace.NewReader(&file))) {
		if err != nil {
			t.Fatal(err)
		}
		if record.Schema.Name != "Object" && lossy.Add(record) != nil {
			t.Fatal("a look with no objects was taken for whole")
		}
		if look := looks.Add(record); look != nil {
			if got, want := slices.Sorted(slices.Values(tell(look))), slices.Sorted(slices.Values(plant())); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			return
		}
	}
	t.Error("the file has no look")
}

func TestBadArgumentsAreRefused(t *testing.T) {
	store := session.NewStore(session.Options{})
	defer store.Close()
	for _, argument := range []string{"walk=perhaps", "interval=1ms"} {
		name, _, _ := strings.Cut(argument, "=")
		if _, err := store.Start(session.Config{Filters: must(parse.Providers("go.waits:::" + argument))}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v", argument, err)
		}
	}
}
