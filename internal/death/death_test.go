package death_test

import (
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/deathtext"
	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	second = int64(time.Second)
	mib    = 1 << 20
)

func judge(e *death.Evidence) *death.Death { return deathtext.Summarized(death.Judge(e)) }

func served(id, goroutine uint64, route string, end int64) death.Served {
	return death.Served{ID: id, Goroutine: goroutine, Work: event.Work{Route: route}, Start: second, End: end, Nested: true}
}

func TestBlame(t *testing.T) {
	const (
		own     = "panic: x\n\ngoroutine 7 [running]:\nmain.f()\n\t/m.go:1\n"
		child   = "panic: x\n\ngoroutine 9 [running]:\nmain.f()\n\t/m.go:1\ncreated by main.late in goroutine 7\n\t/m.go:2\n"
		starved = "\ngoroutine 7 [running]:\nruntime.throw()\n\t/p.go:1\nruntime.(*mcache).refill()\n\t/p.go:2\nmain.f()\n\t/m.go:1\n"
	)
	late, next, other := served(1, 7, "/late", 2*second), served(2, 7, "/next", 0), served(3, 8, "/other", 0)
	for name, c := range map[string]struct {
		text     string
		requests []death.Served
		exact    bool
		want     string
	}{
		"its own":              {own, []death.Served{late, next, other}, true, "It was serving /next (request 2)."},
		"as of the last beat":  {own, []death.Served{next}, false, "probably serving /next"},
		"ended long ago":       {own, []death.Served{late, other}, true, ": x."},
		"only one":             {child, []death.Served{late, other}, true, "probably started by /late (request 1), which had ended."},
		"keep-alive":           {child, []death.Served{late, next}, true, "cannot tell which: it may have been /next, or /late"},
		"keep-alive, no table": {child, []death.Served{next}, false, "cannot tell which"},
		"route label":          {strings.Replace(child, "[running]", `[running] {route: "/late"}`, 1), []death.Served{late, next}, true, "probably started by /late"},
		"creator still there":  {child + "\ngoroutine 7 [select]:\nmain.late()\n\t/m.go:3\n", []death.Served{late, next}, true, "probably started by /next"},
		"last to allocate":     {starved, []death.Served{next}, true, "need not be the cause."},
	} {
		d := judge(&death.Evidence{CrashText: c.text, Requests: c.requests, Exact: c.exact, Last: 9 * second})
		if fact := d.Request != nil && !d.RequestProbable; !strings.Contains(d.Summary, c.want) || fact != (name == "its own") {
			t.Errorf("%s: %s; blamed %+v", name, d.Summary, d.Request)
		}
	}
}

func TestDeathWithNoText(t *testing.T) {
	readings := func(used, runtime [2]int64) []death.Reading {
		return []death.Reading{{0, used[0] * mib, 512 * mib, runtime[0] * mib}, {second, used[1] * mib, 512 * mib, runtime[1] * mib}}
	}
	for name, c := range map[string]struct {
		memory []death.Reading
		killed bool
		want   string
	}{
		"healthy":              {readings([2]int64{100, 110}, [2]int64{100, 110}), false, "cannot tell"},
		"no readings":          {nil, false, "cannot tell"},
		"slow leak":            {readings([2]int64{505, 506}, [2]int64{505, 506}), false, "probably ran out of memory and was killed: it last used 506MiB of its limit of 512MiB."},
		"fast leak":            {readings([2]int64{230, 430}, [2]int64{230, 430}), false, "growing by 200MiB a second"},
		"one allocation":       {readings([2]int64{30, 31}, [2]int64{30, 1054}), false, "had just allocated 1GiB"},
		"counted":              {readings([2]int64{505, 506}, [2]int64{505, 506}), true, "The process ran out of memory, and the kernel killed it"},
		"counted, but far off": {readings([2]int64{30, 30}, [2]int64{30, 30}), true, "may have been of another process"},
	} {
		d := judge(&death.Evidence{Memory: c.memory, Killed: c.killed})
		if !strings.Contains(d.Summary, c.want) || d.Probable != strings.Contains(d.Summary, "probably") || (d.Kind == death.Unknown) != (c.want == "cannot tell") {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestLastErrorsAndDoubts(t *testing.T) {
	const last = 60 * second
	line := func(before time.Duration, message string) death.LogLine {
		return death.LogLine{Time: time.Unix(0, last).Add(-before), Message: message, Fatal: message == "fatal"}
	}
	ofRequest := line(0, "declined")
	ofRequest.Activity = 1
	usual := []death.LogLine{line(9*time.Second, "job 1 failed"), line(time.Second, "job 2 failed"), line(0, "job 3 failed")}
	full, poll := []death.Reading{{last, 510 * mib, 512 * mib, 0}}, served(1, 7, "/poll", 0)
	stream := poll
	stream.Work.Stream = true
	for name, c := range map[string]struct {
		logged   []death.LogLine
		evidence death.Evidence
		kind     death.Kind
		doubt    death.Doubt
		message  string
	}{
		"just before":          {logged: []death.LogLine{line(time.Millisecond, "no disk")}, kind: death.LoggedError, message: "no disk"},
		"outlived":             {logged: []death.LogLine{line(time.Second, "no disk")}, kind: death.Unknown},
		"its request ended":    {logged: []death.LogLine{ofRequest}, evidence: death.Evidence{Requests: []death.Served{served(1, 7, "/pay", last)}}, kind: death.Unknown},
		"usual":                {logged: usual, kind: death.Unknown, doubt: death.UsualError},
		"new among the usual":  {logged: append([]death.LogLine{line(time.Millisecond, "no disk")}, usual...), kind: death.LoggedError, message: "no disk"},
		"fatal, then a flush":  {logged: []death.LogLine{line(2*time.Second, "fatal"), line(0, "closed")}, kind: death.LoggedError, message: "fatal"},
		"error in full memory": {logged: []death.LogLine{line(0, "timeout")}, evidence: death.Evidence{Memory: full}, kind: "out-of-memory"},
		"fatal in full memory": {logged: []death.LogLine{line(0, "fatal")}, evidence: death.Evidence{Memory: full}, kind: death.LoggedError, message: "fatal"},
		"stalled":              {evidence: death.Evidence{Requests: []death.Served{poll}}, kind: death.Unknown, doubt: death.Stalled},
		"long poll":            {evidence: death.Evidence{Requests: []death.Served{poll}, Longest: map[string]time.Duration{"/poll": time.Minute}}, kind: death.Unknown},
		"stream":               {evidence: death.Evidence{Requests: []death.Served{stream}}, kind: death.Unknown},
		"another crash output": {evidence: death.Evidence{WhyNoText: "x"}, kind: death.Unknown, doubt: death.NoEvidence},
	} {
		c.evidence.Last = last
		for _, l := range c.logged {
			c.evidence.Errors.Add(l)
		}
		if d := judge(&c.evidence); d.Kind != c.kind || d.Doubt != c.doubt || d.Message != c.message {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestStoredDeathLosesItsSecrets(t *testing.T) {
	const text = "cannot reach postgres://shop:hunter2@db/shop"
	d, _ := death.Read(death.Death{Kind: "panic", Summary: text, Message: text, Text: text, InFlight: []death.Request{{Path: "/reset/hunter2F9f8e7d6c5b4a39281706f5e4d3c2"}}}.Record())
	if stored := string(d.Record().Payload); strings.Contains(stored, "hunter2") || !strings.Contains(d.Message, "db/shop") {
		t.Error(stored)
	}
}

func FuzzJudge(f *testing.F) {
	f.Add("panic: "+strings.Repeat("<\x01", 20_000)+"\n\ngoroutine 7 [running]:\nmain.f()\n", strings.Repeat("<", 200))
	f.Add("", `{"kind":"panic"}`)
	f.Fuzz(func(t *testing.T, text, route string) {
		death.Parse([]byte(route))
		e := &death.Evidence{CrashText: text, Exact: true}
		for id := range uint64(30) {
			e.Requests = append(e.Requests, served(id, 7, route, 0))
		}
		d := judge(e)
		r := d.Record()
		if read, ok := death.Read(r); !ok || read.Kind != d.Kind || read.Summary == "" || len(r.Payload) > event.MaxPayload {
			t.Errorf("%d bytes read as %+v", len(r.Payload), read)
		}
	})
}
