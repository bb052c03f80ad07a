package explain

import (
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

var statements = map[string]statement{
	"select a from public.Hats where id = $1":                {table: "hats"},
	"SELECT * FROM \"hats\" h FOR UPDATE SKIP LOCKED":        {table: "hats", locks: someRows},
	"-- name: update caps\nUPDATE ONLY hats SET n = ?":       {table: "hats", locks: someRows},
	"with c as (select id from caps) delete from hats":       {table: "hats", locks: someRows},
	"insert into hats(a) values (?) on conflict do update x": {table: "hats", locks: someRows},
	"/* x */ lock table hats in access exclusive mode":       {table: "hats", locks: wholeTable},
	"commit": {},
	"update": {},
}

func TestParseStatement(t *testing.T) {
	for text, want := range statements {
		if want.text = text; *parseStatement(text) != want {
			t.Errorf("got %+v, want %+v", *parseStatement(text), want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range statements {
		f.Add(text)
	}
	f.Add("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	f.Fuzz(func(t *testing.T, text string) {
		if st := parseStatement(text); st.blocks(st) != (st.table != "" && st.locks != noLock) {
			t.Errorf("%+v", st)
		}
		if id, err := ParseTraceID(text); err == nil && (len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "") {
			t.Errorf("%q gives the trace id %q", text, id)
		}
	})
}

// stackOf adds a stack of functions, leaf first, to a script. Those with a dot in their
// import path are downloaded.
func (s *script) stackOf(functions ...string) gotrace.StackID {
	var calls []event.Frame
	for _, name := range functions {
		file := "/src/x.go"
		if path := frames.Package(name); strings.Contains(path, ".") {
			file = "/go/pkg/mod/" + path + "@v1.0.0/x.go"
		}
		calls = append(calls, event.Frame{Func: name, File: file, Line: 7})
	}
	s.parser.Stacks = append(s.parser.Stacks, gotrace.Stack{Frames: calls, Wait: frames.WaitOf(calls)})
	return gotrace.StackID(len(s.parser.Stacks) - 1)
}

func TestLibraryThatNobodyHasHeardOf(t *testing.T) {
	const library, reader = "odd.example/hatdb", 9
	for own, want := range map[string]string{"": "for the server behind odd.example/hatdb (hatdb.Get), from main.load (x.go:7)", library: "from hatdb.Get (x.go:7), called by main.load"} {
		s := newScript(1)
		s.stacks.program = frames.For(event.Process{Module: "shop.example", UserPackages: strings.Fields(own)})
		read := s.stackOf("internal/poll.(*pollDesc).wait", "net.(*netFD).Read", library+".Get", "main.load")
		if own != "" {
			s.block(1, 1200, 50_000, read, gotrace.Step{})
		} else {
			s.add(scriptStart, gotrace.Step{Op: gotrace.Status, G: reader, State: frames.Running})
			s.block(reader, 1100, 49_990, s.stackOf("internal/poll.(*pollDesc).wait", library+".readLoop"), gotrace.Step{})
			s.block(1, 1200, 50_000, s.stackOf("runtime.chanrecv1", library+".Get", "main.load"),
				gotrace.Step{By: reader, ByStack: s.stackOf("runtime.chansend1", library+".readLoop")})
		}
		if c := s.explain(50_100); c.Kind != Network || c.Guess || !strings.Contains(c.Summary, want) {
			t.Errorf("with %q as the user's: %s", own, c.Summary)
		}
	}
}

// Steps share a time where generations overlap, and where the clock is coarse.
func TestRoundTripsWhoseSystemCallsTakeNoTime(t *testing.T) {
	const trips = 40
	s := newScript(1)
	write := s.stackOf("syscall.Write", "net.(*netFD).Write", "main.load")
	read := s.stackOf("syscall.Read", "net.(*netFD).Read", "main.load")
	wait := s.stackOf("internal/poll.(*pollDesc).wait", "net.(*netFD).Read", "main.load")
	for i := range int64(trips) {
		at := 1100 + i*1000
		for _, call := range []gotrace.StackID{write, read} {
			s.add(at, gotrace.Step{G: 1, State: frames.Syscall, Stack: call})
			s.add(at, gotrace.Step{G: 1, State: frames.Running})
		}
		s.block(1, at, at+990, wait, gotrace.Step{})
	}
	if c := s.explain(1100 + trips*1000); c.Count != trips {
		t.Errorf("%d round trips: %s", c.Count, c.Summary)
	}
}

func TestFollowerOfASharedCall(t *testing.T) {
	const leader, runner, doCall = 2, 9, "golang.org/x/sync/singleflight.(*Group).doCall"
	s := newScript(2)
	s.add(1050, gotrace.Step{Op: gotrace.Create, G: runner, By: leader, State: frames.Running, Stack: s.stackOf(doCall)})
	s.block(runner, 1100, 49_990, s.stackOf("time.Sleep", "main.load", doCall), gotrace.Step{})
	s.block(1, 1200, 50_000, s.stackOf("runtime.chanrecv1", "main.lookUp"), gotrace.Step{By: runner, ByStack: s.stackOf("runtime.chansend1", doCall)})
	c := s.explain(50_100)
	if c.Culprit == nil || c.Culprit.Func != "main.load" || c.Culprit.Request.ID != leader || !strings.Contains(c.Summary, "a singleflight call") {
		t.Errorf("%s", c.Summary)
	}
}

func TestAdviceForARequestThatTheTraceMissed(t *testing.T) {
	const second = int64(1e9)
	gap := []event.Note{{Topic: topicGap}}
	for want, c := range map[string]struct {
		from    int64
		offered intervals
		notes   []event.Note
	}{
		"began before the execution trace did": {5 * second, intervals{{10 * second, 20 * second}}, nil},
		"retain=":                              {11 * second, intervals{{15 * second, 20 * second}}, nil},
		"has a gap":                            {13 * second, intervals{{10 * second, 12 * second}, {16 * second, 20 * second}}, gap},
	} {
		info := event.Info{Start: 10 * second, Taken: event.AddTaken(nil, gotrace.Provider, ""), Notes: c.notes}
		s := &study{model: &model{offered: c.offered}, catalog: &catalog{info: info}}
		got := s.whyUntraced(newRequest(1, &event.Work{}, interval{c.from, c.from + second}))
		if !strings.Contains(got, want) || strings.Contains(got, "retain") != (want == "retain=") {
			t.Errorf("no %q in %q", want, got)
		}
	}
}
