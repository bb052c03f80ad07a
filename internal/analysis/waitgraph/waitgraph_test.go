package waitgraph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// scene builds a look. Objects are made by name as they are mentioned.
type scene struct{ event.WaitLook }

type actor struct {
	*scene
	index int
}

func stackAt(functions string) *event.Stack {
	s := new(event.Stack)
	for name := range strings.FieldsSeq(functions) {
		if !strings.Contains(name, ".") {
			name = "main." + name
		}
		s.Frames = append(s.Frames, event.Frame{Func: name, File: "/mod/x@v1/x.go"})
	}
	return s
}

func (s *scene) indexOf(name string) int {
	i := slices.IndexFunc(s.Objects, func(o event.WaitObject) bool { return o.Name == name })
	if i < 0 {
		i, s.Objects = len(s.Objects), append(s.Objects, event.WaitObject{Name: name, Quiet: time.Minute})
	}
	return i
}

func (s *scene) object(name string) *event.WaitObject {
	i := s.indexOf(name)
	return &s.Objects[i]
}

// waits adds a group. The cases of a select receive.
func (s *scene) waits(count int, stack string, kind event.WaitKind, objects ...string) actor {
	g := event.Waiters{Count: count, Stack: stackAt(stack), Kind: kind, For: time.Minute}
	if kind == event.WaitSelect {
		kind = event.WaitReceive
	}
	for _, name := range objects {
		g.On = append(g.On, event.Wait{Object: s.indexOf(name), Kind: kind})
	}
	s.Groups = append(s.Groups, g)
	return actor{s, len(s.Groups) - 1}
}

func (a actor) group() *event.Waiters { return &a.Groups[a.index] }

func (a actor) has(role event.HolderRole, object string) actor {
	a.Holders = append(a.Holders, event.Holder{Object: a.indexOf(object), Group: a.index, Role: role, Stack: a.group().Stack,
		Guess: role != event.HoldsLock && role != event.HoldsReadLock})
	return a
}

func (s *scene) left(role event.HolderRole, stack, object string) {
	s.Holders = append(s.Holders, event.Holder{Object: s.indexOf(object), Group: -1, Role: role, Guess: true, Stack: stackAt(stack)})
}

func tell(roots []Root) string {
	var lines []string
	for _, r := range roots {
		var culprits []string
		for _, c := range r.Culprits {
			culprits = append(culprits, strings.TrimPrefix(c.Frame.Func, "main.")+map[bool]string{true: "?"}[c.Guess])
		}
		lines = append(lines, fmt.Sprint([]string{"deadlock", "stuck", "leak"}[r.Verdict], " ", r.Pattern, " ", culprits, r.Goroutines()))
	}
	return strings.Join(lines, "; ")
}

func TestRoots(t *testing.T) {
	const lock, holds, send, receive = event.WaitLock, event.HoldsLock, event.WaitSend, event.WaitReceive
	for _, c := range []struct {
		name, want string
		build      func(*scene)
	}{
		{"opposite orders, with a lock behind them", "deadlock opposite-orders [refund charge] 305", func(s *scene) {
			s.waits(1, "charge", lock, "b").has(holds, "a")
			s.waits(1, "refund", lock, "a").has(holds, "b").has(holds, "c")
			s.waits(298, "transfer", lock, "a")
			s.waits(5, "audit", lock, "c")
		}},
		{"many of one cycle", "deadlock opposite-orders [refund charge] 104", func(s *scene) {
			for _, n := range []string{"1", "2"} {
				s.waits(1, "charge", lock, "b"+n).has(holds, "a"+n)
				s.waits(1, "refund", lock, "a"+n).has(holds, "b"+n)
			}
			s.waits(100, "charge", lock).group().Rest = true
		}},
		{"locked twice", "deadlock locked-twice [put] 1", func(s *scene) { s.waits(1, "put", lock, "a").has(holds, "a") }},
		{"a reader that wants to write", "deadlock locked-twice [fill] 1", func(s *scene) {
			s.waits(1, "fill", event.WaitReaders, "a").has(event.HoldsReadLock, "a")
		}},
		{"a read lock again", "deadlock read-lock-twice [plan] 42", func(s *scene) {
			s.waits(40, "limit", event.WaitReadLock, "a")
			s.waits(1, "set", event.WaitReaders, "a")
			s.waits(1, "plan", event.WaitReadLock, "a").has(event.HoldsReadLock, "a")
		}},
		{"never released", "deadlock never-released [evict?] 5", func(s *scene) {
			s.waits(2, "get", lock, "a")
			s.waits(3, "put", lock, "a")
			s.left(event.LeftByReturn, "evict", "a")
			s.left(event.LeftByPanic, "put", "a")
		}},
		{"a list that was cut casts no doubt on another lock", "deadlock never-released [evict?] 2", func(s *scene) {
			s.waits(2, "get", lock, "a")
			s.left(event.LeftByReturn, "evict", "a")
			s.Cut = true
		}},
		{"a holder in a library, blocked on a pipe", "stuck holder-blocked [report] 41", func(s *scene) {
			s.waits(40, "log/slog.handle ping", lock, "a")
			s.waits(1, "log/slog.handle report", event.WaitWrite, "pipe").has(holds, "a")
		}},
		{"a holder that runs", "stuck holder-running [solve] 3", func(s *scene) {
			s.waits(2, "get", lock, "a")
			s.waits(1, "solve", event.WaitNone).has(holds, "a")
		}},
		{"a holder that nothing can wake", "deadlock holder-blocked [pop] 3", func(s *scene) {
			s.waits(2, "get", lock, "a")
			s.waits(1, "pop", receive, "c").has(holds, "a").group().Unwakeable = true
		}},
		{"a cycle through a channel", "deadlock mixed-cycle [post deliver?] 2", func(s *scene) {
			s.waits(1, "post", send, "queue").has(holds, "a")
			s.waits(1, "deliver", lock, "a").has(event.WouldReceive, "queue")
		}},
		{"no cycle while another receiver moves", "stuck holder-blocked [post] 2", func(s *scene) {
			s.waits(1, "post", send, "queue").has(holds, "a")
			s.waits(1, "deliver", lock, "a").has(event.WouldReceive, "queue")
			s.waits(1, "deliver", event.WaitNone).has(event.WouldReceive, "queue")
		}},
		{"no cycle through a select that has a way out", "stuck holder-blocked [call] 2", func(s *scene) {
			s.waits(1, "call", event.WaitSelect, "reply", "done").has(holds, "a")
			s.waits(1, "answer", lock, "a").has(event.WouldSend, "reply")
		}},
		{"a cycle through a WaitGroup", "deadlock mixed-cycle [stop work?] 2", func(s *scene) {
			s.waits(1, "stop", event.WaitGroup, "wg").has(holds, "a")
			s.waits(1, "work", lock, "a").has(event.WouldSignal, "wg")
			s.waits(1, "other", event.WaitNone).has(event.WouldSignal, "wg")
		}},
		{"two that send to each other", "deadlock mixed-cycle [pong? ping?] 2", func(s *scene) {
			s.waits(1, "ping", send, "x").has(event.WouldReceive, "y")
			s.waits(1, "pong", send, "y").has(event.WouldReceive, "x")
		}},
		{"no receiver", "stuck no-receiver [enqueue?] 30", func(s *scene) { s.waits(30, "enqueue", send, "queue") }},
		{"a receiver that is blocked", "stuck holder-blocked [deliver?] 31", func(s *scene) {
			s.waits(30, "enqueue", send, "queue")
			s.waits(1, "deliver", event.WaitRead, "socket").has(event.WouldReceive, "queue")
		}},
		{"leaks", "leak no-sender [await?] 9; leak unwakeable [watch?] 2; leak nil-channel [forgot?] 1", func(s *scene) {
			s.waits(1, "await", receive, "c").group().Unwakeable = true
			rest := s.waits(8, "await", receive).group()
			rest.Unwakeable, rest.Rest = true, true
			s.waits(2, "watch", event.WaitSelect, "d", "e").group().Unwakeable = true
			s.waits(1, "forgot", send)
		}},
		{"work that the caller knows to be overdue", "stuck overdue [job?] 12", func(s *scene) {
			s.waits(12, "job", receive, "replies").group().Activities = []uint64{7}
		}},
		{"idle workers are behind nothing", "deadlock locked-twice [dispatch] 1", func(s *scene) {
			s.waits(1, "dispatch", lock, "a").has(holds, "a").has(event.WouldSend, "jobs")
			s.waits(8, "worker", receive, "jobs")
		}},
		{"what is healthy", "", func(s *scene) {
			s.waits(8, "worker", receive, "jobs")
			s.waits(1, "tick", receive, "ticker")
			s.object("ticker").Kind = event.ObjectTimer
			s.waits(1, "serve", event.WaitSelect).group().Unwakeable = true
			main := s.waits(1, "main", receive, "forever").group()
			main.IDs, main.Unwakeable = []uint64{1}, true
			s.waits(500, "poll net/http.(*conn).serve", event.WaitSelect, "news", "done")
			s.waits(1, "generate", send, "ids")
			s.waits(1, "reader", event.WaitSelect, "x", "y").has(event.WouldSend, "z").has(event.WouldSend, "y")
			s.waits(1, "writer", event.WaitSelect, "z", "y").has(event.WouldSend, "x").has(event.WouldSend, "y")
			s.waits(900, "count", lock, "busy")
			s.waits(900, "produce", send, "busy")
			s.object("busy").Quiet = 200 * time.Millisecond
			s.waits(3, "brief", lock, "a").group().For = time.Millisecond
		}},
	} {
		s := &scene{event.WaitLook{Searched: true}}
		c.build(s)
		o := Options{MinWait: time.Second, Overdue: func(g *event.Waiters) bool { return len(g.Activities) > 0 }}
		if got := tell(Roots(&s.WaitLook, o)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

// Whatever a file holds, each goroutine that has long waited for a lock is at or behind a root, and in each only once.
func TestAnyLookHasRootsForItsLocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []event.WaitKind{event.WaitLock, event.WaitReadLock, event.WaitSend, event.WaitReceive, event.WaitSelect, event.WaitGroup, event.WaitNone}
	roles := []event.HolderRole{event.HoldsLock, event.HoldsReadLock, event.WouldReceive, event.WouldSignal}
	for range 500 {
		s, object := new(scene), func() string { return fmt.Sprint(random.IntN(6)) }
		for range 8 {
			a := s.waits(1, "f"+object(), kinds[random.IntN(len(kinds))], object())
			a.group().Unwakeable = random.IntN(4) == 0
			for range random.IntN(3) {
				a.has(roles[random.IntN(len(roles))], object())
			}
		}
		told := map[*event.Waiters]bool{}
		for _, root := range Roots(&s.WaitLook, Options{}) {
			groups, in := slices.Clone(root.Behind), map[*event.Waiters]bool{}
			for _, link := range root.Links {
				groups = append(groups, link.Group)
			}
			for _, g := range groups {
				if in[g] {
					t.Fatalf("a group is twice in %+v", root)
				}
				in[g], told[g] = true, true
			}
		}
		for i := range s.Groups {
			if s.Groups[i].Kind.IsLock() && !told[&s.Groups[i]] {
				t.Fatalf("group %d has no root in %+v", i, s.WaitLook)
			}
		}
	}
}
