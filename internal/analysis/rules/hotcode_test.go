package rules_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// looping has a goroutine run each stack for 10 ms in turn, for all of a recording.
func looping(root string, stacks ...string) *scripted.Recording {
	r := scripted.New(2 * time.Second).Counters(nil)
	for g := r.Start(0, root); g.Now < 2*time.Second; {
		for _, stack := range stacks {
			g.Run(10*ms, stack)
		}
	}
	return r
}

func TestHotCode(t *testing.T) {
	const lock, read = scripted.Lock + " main.(*queue).pop:5 ", "syscall.read internal/poll.(*FD).Read os.(*File).Read "
	for name, c := range map[string]struct {
		stacks       []string
		want, phrase string
	}{
		"a closed channel":      {[]string{"runtime.sellock runtime.selectgo main.loop:7"}, "hot-code", "main.loop (main.go:7) spins"},
		"a default":             {[]string{"runtime.chanrecv runtime.selectnbrecv main.loop:7", "main.loop:7"}, "hot-code", "polls a channel"},
		"a helper that looks":   {[]string{lock + "main.loop:7", lock + "main.loop:7", "main.loop:7"}, "hot-code", "main.loop (main.go:7) spins"},
		"one line":              {[]string{"main.loop:7"}, "(hot-code)", "main.loop"},
		"a closed connection":   {[]string{"net.(*conn).Read main.loop:7"}, "hot-code", "io.EOF"},
		"the clock":             {[]string{"time.Now main.loop:7"}, "hot-code", "polls the clock"},
		"work until a deadline": {[]string{"time.Now main.loop:7", "time.Now main.loop:7", "time.Now main.loop:7", "main.step main.loop:8"}, "(hot-code)", "main.loop"},
		"a regular expression":  {[]string{"regexp.compile regexp.MatchString main.valid:3 main.loop:7"}, "hot-code", "main.valid (main.go:3) compiles"},
		"a template":            {[]string{"html/template.(*Template).Parse main.page:3 main.loop:7"}, "hot-code", "parses a template"},
		"values that are taken": {[]string{"runtime.selectgo main.loop:7", "runtime.selectgo main.loop:7", "runtime.recv runtime.selectgo main.loop:7"}, "(hot-code)", "main.loop"},
		"a checksum":            {[]string{read + "main.loop:7", read + "main.loop:7", read + "main.loop:7", "hash/crc32.Update main.loop:8"}, "(hot-code)", "main.loop"},
		"a tally under a lock":  {[]string{lock + "main.loop:7", lock + "main.loop:7", lock + "main.loop:7", "runtime.mapassign_fast64 main.(*queue).pop:6 main.loop:7"}, "(hot-code)", "takes"},
		"sums":                  {[]string{"main.loop:7", "main.loop:8"}, "(hot-code)", "main.loop"},
		"matching":              {[]string{"regexp.(*Regexp).MatchString main.valid:3 main.loop:7"}, "(hot-code)", "main.valid (main.go:3) takes 1.00 of a CPU"},
		"many small helpers":    {[]string{"main.a main.loop:7", "main.b main.loop:8", "main.c main.loop:9", "main.d main.loop:10"}, "(hot-code)", "main.loop (main.go:7) takes"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, looping("main.main", c.stacks...), c.want, c.phrase) })
	}
}

func TestOnlyReadsThatGiveNothingSpin(t *testing.T) {
	for bytesEach, want := range map[float64]string{0: "hot-code", 1: "(hot-code)", 512: "(hot-code)", -1: "(hot-code)"} {
		r := scripted.New(2 * time.Second).Counters(func(_ time.Duration, v scripted.Values) {
			if bytesEach >= 0 { // otherwise the system does not tell
				v["readRate"], v["readByteRate"] = 1e6, 1e6*bytesEach
			}
		})
		r.Start(0, "main.main").Run(2*time.Second, "syscall.read internal/poll.(*FD).Read os.(*File).Read main.loop:7")
		expect(t, r, want, "main.loop (main.go:7)")
	}
}

func TestMachineCodeSaysWhetherALoopWorks(t *testing.T) {
	labelled := func(loop string, stacks ...string) *scripted.Recording {
		r := scripted.New(2 * time.Second).Counters(nil)
		for i := range 200 {
			sample := scripted.Values{"weight": 10 * ms}.Record("go.cpu/Sample", event.RoleSample)
			sample.Schema.Measure, sample.Stack = event.MeasureCPU, r.Stack(stacks[i%len(stacks)], "main.main")
			sample.Labels = []event.Label{{Key: event.LoopLabel, Value: loop}}
			r.Add(time.Duration(i)*10*ms, sample)
		}
		return r
	}
	expect(t, labelled(event.IdleLoop, "main.loop:1", "main.loop:1", "main.loop:7"), "hot-code", "main.loop (main.go:7) spins", "changes nothing")
	expect(t, labelled(event.WorkingLoop, "runtime.selectgo main.loop:7"), "(hot-code)", "main.loop")
}

func TestYieldingIsToldByWhereGoroutinesAre(t *testing.T) {
	r := looping("runtime.mcall", "runtime.schedule runtime.gosched_m")
	r.Start(0, "main.await:4").Run(ms).Queue(2*time.Hour, "runtime.Gosched")
	expect(t, r, "hot-code", "main.await (main.go:4) spins", "yields")
}

func TestHandlersThatShareALockDoNotSpin(t *testing.T) {
	expect(t, looping(scripted.HTTPServer, scripted.Lock+" main.count:3"), "(hot-code)")
}

func TestHotCodeNamesARouteOnlyIfItServesNoOther(t *testing.T) {
	const compiles = "regexp.compile regexp.MatchString main.valid:3"
	for phrase, routes := range map[string][]string{"CPU time, in requests to /a.": {"GET /a"}, "CPU time.": {"GET /a", "GET /b"}} {
		r := scripted.New(2 * time.Second).Counters(nil)
		g := r.Start(0, scripted.HTTPServer).Run(10*ms, compiles) // in a request from before the recording
		for i := 0; g.Now < 2*time.Second; i++ {
			g.Begin(scripted.HTTP(routes[i%len(routes)])).Run(10*ms, compiles).End()
		}
		expect(t, r, "hot-code", phrase)
	}
}

func TestWorkAtTheStartIsNotHot(t *testing.T) {
	r := scripted.New(4 * time.Second).Counters(nil)
	r.Start(0, "main.main").Run(time.Second, "regexp.compile regexp.MustCompile main.load:3").Exit()
	expect(t, r, "")
}

func TestHotCodeNeedsSamples(t *testing.T) {
	expect(t, looping("main.main", "runtime.selectgo main.loop:7").Without("go.cpu"), "?hot-code")
}
