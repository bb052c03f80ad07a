package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// dumpsFolder is worked out before any test changes the working directory.
var (
	dumpsFolder, _ = filepath.Abs("testdata/dumps")
	bankSource     = "--source=" + filepath.Join(dumpsFolder, "bank")
)

func dumpFile(name string) string { return filepath.Join(dumpsFolder, name+".txt") }

func dumpText(t *testing.T, name string) string { return string(readFile(t, dumpFile(name))) }

func diagnoseText(t *testing.T, text string, args ...string) *invocation {
	return start(t, strings.NewReader(text), append([]string{"diagnose", "-", bankSource}, args...)...)
}

// verdicts gives each finding as "severity kind function:line", with a ? after a guess.
func verdicts(t *testing.T, text string) string {
	t.Helper()
	var answer struct {
		Findings []struct {
			Kind, Severity string
			Culprits       []struct {
				Func  string
				Line  int
				Guess bool
			}
		}
	}
	if err := json.Unmarshal([]byte(diagnoseText(t, text, "-f", "json").want(0)), &answer); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, f := range answer.Findings {
		line := f.Severity + " " + f.Kind
		for _, c := range f.Culprits[:min(len(f.Culprits), 1)] {
			line += fmt.Sprintf(" %s:%d%s", strings.TrimPrefix(c.Func, "example.com/bank/"), c.Line, map[bool]string{true: "?"}[c.Guess])
		}
		all = append(all, line)
	}
	return strings.Join(all, ", ")
}

func TestDumpsNameTheCulprit(t *testing.T) {
	const cycle, tests = "critical deadlock ledger.Transfer:17", "critical deadlock ledger.(*Account).Withdraw:33?, critical stuck queue.work:21?"
	for name, want := range map[string]string{
		"go1.22-cycle-debug1": cycle + "?", "go1.22-cycle-debug2": cycle, "go1.22-cycle-sigquit": cycle,
		"go1.26-cycle-debug1": cycle + "?", "go1.26-cycle-debug2": cycle, "go1.26-cycle-sigquit": cycle,
		"go1.22-tests": tests, "go1.26-tests": tests, "go1.26-tests-json": tests,
		"go1.22-map": "critical death main.main.func3:49", "go1.26-map": "critical death main.main.func3:49",
		"go1.26-panic":          "critical death main.main:43",
		"go1.26-asleep":         "critical deadlock main.main.func2:39?",
		"go1.26-healthy-debug1": "note stuck ledger.Transfer:17?", "go1.26-healthy-debug2": "note stuck ledger.Transfer:17",
	} {
		if got := verdicts(t, dumpText(t, name)); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// Each file has ten dumps of the program in busy, with debug=1 and 2.
func TestHealthyContentionIsNoFault(t *testing.T) {
	for _, scene := range []string{"tree", "cond", "rw", "tx", "fan", "actor", "http"} {
		out := diagpipe(t, "diagnose", filepath.Join(dumpsFolder, "busy-"+scene+".gz"), "--source", filepath.Join(dumpsFolder, "busy")).want(0, "#10: ")
		if !strings.HasPrefix(out, "Nothing in these dumps") || strings.Contains(out, "--source") {
			t.Errorf("%s:\n%s", scene, out)
		}
	}
}

func TestAWaitThatHasLastedIsNoNote(t *testing.T) {
	aged := strings.ReplaceAll(dumpText(t, "go1.26-healthy-debug2"), "[sync.Mutex.Lock]", "[sync.Mutex.Lock, 7 minutes]")
	diagnoseText(t, aged).want(0, "[warning] stuck: ledger.Transfer (ledger.go:17) holds ledger.Account.mu, while it sleeps. 4 goroutines wait behind it")
	start(t, strings.NewReader(aged), "diagnose", "-").want(0, "[warning] stuck: No goroutine was found to hold a mutex, and it has been locked for at least 7 minutes", "Give its folder with --source")
}

func TestTimeoutsNameTheTest(t *testing.T) {
	text := dumpText(t, "go1.26-tests")
	diagnoseText(t, text).want(0, "In example.com/bank/ledger: ", "gave up on TestWithdraw/too_much after 2s", "In example.com/bank/queue: ", "gave up on TestDrain after 2s")
	diagpipe(t, "diagnose", dumpFile("go1.22-tests")).want(0, "gave up on TestWithdraw/too_much", "queue.work (queue_test.go:21) would signal a WaitGroup, but it waits to send")
	diagnoseText(t, strings.ReplaceAll(text, "timed out after 2s", "timed out after 10m0s")).want(0, "TestDrain (2s) had not run for long")
	running := strings.Replace(text, "[sync.WaitGroup.Wait]", "[runnable]", 1)
	diagnoseText(t, running).want(0, "TestDrain (2s) did not end within the tests' 2s. TestDrain was running in queue.TestDrain (queue_test.go:15)")
}

func TestAHungTestIsNamedHoweverItEnded(t *testing.T) {
	stack := func(id int, status, creator string, functions ...string) string {
		text := fmt.Sprintf("goroutine %d [%s]:\n", id, status)
		for _, f := range functions {
			text += f + "()\n\t/a.go:1 +0x1\n"
		}
		return text + when(creator != "", "created by "+creator+" in goroutine 1\n\t/a.go:2 +0x1\n", "") + "\n"
	}
	const run, runner, timeout = "testing.(*T).Run", "testing.tRunner", "panic: test timed out after 3s\n\trunning tests:\n\t\tTestA (3s)\n\n"
	root, alarm := stack(1, "chan receive", "", run, runner, "main.main"), stack(9, "running", "time.goFunc", "testing.(*M).startAlarm.func1")
	test := func(status string, functions ...string) string {
		return stack(5, status, run, append(functions, "example.com/a.TestA", runner)...)
	}
	closes := stack(5, "sync.WaitGroup.Wait", run, "sync.(*WaitGroup).Wait", "net/http/httptest.(*Server).Close", "testing.(*common).runCleanup", runner) +
		stack(6, "chan receive", "net/http.(*Server).Serve", "example.com/a.serve", "net/http.HandlerFunc.ServeHTTP", "net/http.serverHandler.ServeHTTP", "net/http.(*conn).serve")
	for text, want := range map[string]string{
		"SIGQUIT: quit\n\n" + root + test("chan receive"):                                   `^.*\n\n\[note\] stuck: a.TestA .* That holds up TestA`,
		"SIGQUIT: quit\n\n" + root + test("chan receive, 5 minutes"):                        `^\[warning\] stuck: a.TestA .* 5 minutes. That holds up TestA`,
		"fatal error: all goroutines are asleep - deadlock!\n\n" + root + test("chan send"): `^\[critical\] deadlock: a.TestA .* That holds up TestA. The runtime ended`,
		timeout + alarm + root + test("select", "io.(*pipe).write"):                         `^\[critical\] stuck: a.TestA .* an io.Pipe that nothing reads. go test gave up on TestA`,
		timeout + alarm + root + closes:                                                     `^\[critical\] stuck: a.serve .* in httptest.\(\*Server\).Close .* gave up on TestA`,
		alarm + root + closes:                                                               `\] stuck: a.serve `,
	} {
		if out := diagnoseText(t, text).want(0); !regexp.MustCompile(want).MatchString(out) || strings.Count("\n"+out, "\n[") != 1 {
			t.Errorf("got\n%s\nwant one finding, as %s", out, want)
		}
	}
}

// eachLine gives a text as a log would that writes each line so.
func eachLine(write func(i int, line string) string) func(string) string {
	return func(text string) string {
		var log strings.Builder
		for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
			log.WriteString(write(i, line) + "\n")
		}
		return log.String()
	}
}

func quoted(text string) string {
	b, _ := json.Marshal(text)
	return string(b)
}

const (
	chatter   = "2026/01/02 15:04:05 GET /health (200)\n2026/01/02 15:04:05 panic: is only a word here\n    main_test.go:12: slow\n"
	recovered = "2026/01/02 15:04:05 http: panic serving 127.0.0.1:1: oops\ngoroutine 99 [running]:\nmain.f()\n\t/a.go:1 +0x1\ncreated by main.g in goroutine 1\n\t/a.go:2 +0x1\n"
)

// table gives a text as a log server would export it, with a row for each entry, and rows of another pod between.
func table(separator rune, entries func(string) []string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		w := csv.NewWriter(&out)
		w.Comma, w.UseCRLF = separator, true
		rows := [][]string{{"insertId", "@message", "kubernetes.pod_name"}}
		for i, entry := range entries(text) {
			rows = append(rows, []string{fmt.Sprintf("a%x", i), entry, "web-1"}, []string{fmt.Sprintf("b%x", i), "main.f()", "web-2"})
		}
		_ = w.WriteAll(rows)
		return out.String()
	}
}

func inLines(text string) []string { return strings.Split(text, "\n") }

func reversed(text string) []string {
	lines := inLines(text)
	slices.Reverse(lines)
	return lines
}

// array gives entries as one line of JSON.
func array(around, element string, entries func(string) []string) func(string) string {
	return func(text string) string {
		var elements []string
		for _, entry := range entries(text) {
			elements = append(elements, fmt.Sprintf(element, quoted(entry)))
		}
		return fmt.Sprintf(around, strings.Join(elements, ","))
	}
}

var logForms = map[string]func(string) string{
	"CRLF":            eachLine(func(_ int, line string) string { return line + "\r" }),
	"CR":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"double spaced":   eachLine(func(_ int, line string) string { return line + "\r\r\n" }),
	"spaces for tabs": eachLine(func(_ int, line string) string { return "  " + strings.ReplaceAll(line, "\t", "        ") + " " }),
	"no-break spaces": func(text string) string { return strings.ReplaceAll(text, " ", "\u00a0") },
	"no indent":       eachLine(func(_ int, line string) string { return strings.TrimSpace(line) }),
	"colour":          eachLine(func(_ int, line string) string { return "\x1b[0;31m" + line + "\x1b[0m\x1b[K" }),
	"numbered":        eachLine(func(i int, line string) string { return fmt.Sprintf("%6d\t%s", i+1, line) }),
	"quoted in mail":  eachLine(func(_ int, line string) string { return "> " + line }),
	"Actions": eachLine(func(i int, line string) string {
		return fmt.Sprintf("test\tRun go test\t2026-01-02T15:04:05.%dZ %s", i*37, line)
	}),
	"BuildKit": eachLine(func(i int, line string) string { return fmt.Sprintf("#12 %d.%d %s", i/9, i, line) }),
	"CRI": eachLine(func(i int, line string) string {
		return fmt.Sprintf("2026-01-02T15:04:05.%d+01:00 stderr F %s", i, line)
	}),
	"syslog": eachLine(func(i int, line string) string {
		return fmt.Sprintf("Jan  2 15:04:%02d box bank[71]: %s", i%60, strings.ReplaceAll(line, "\t", "#011"))
	}),
	"Compose": eachLine(func(i int, line string) string {
		return fmt.Sprintf("\x1b[36mweb-1   |\x1b[0m %s\nweb-12  | main.other(0x1)\nweb-2   | \t/other.go:%d +0x1", line, i)
	}),
	"pods": eachLine(func(i int, line string) string {
		return fmt.Sprintf("[pod/bank-7d9f8-x2k/app] 2026-01-02T15:04:05.%dZ %s\n[pod/bank-7d9f8-q4z/app] 2026-01-02T15:04:05Z ready", i, line)
	}),
	"Docker's file": eachLine(func(_ int, line string) string {
		return `{"log":` + quoted(line+"\n") + `,"stream":"stderr","time":"2026-01-02T15:04:05Z"}`
	}),
	"JSON lines": eachLine(func(_ int, line string) string {
		return `{"level":"error","message":` + quoted(line) + `,"kubernetes":{"pod_name":"a"}}` + "\n" + `{"message":"main.f()","kubernetes":{"pod_name":"b"}}`
	}),
	"indented JSON": eachLine(func(i int, line string) string {
		return fmt.Sprintf("  {\n    \"insertId\": \"a%d\",\n    \"textPayload\": %s,\n    \"timestamp\": \"2026-01-02T15:04:05Z\"\n  },", i, quoted(line))
	}),
	"one JSON line": func(text string) string { return `{"msg":"dump","stack":` + quoted(text) + "}\n" },
	"logfmt": func(text string) string {
		return fmt.Sprintf("time=2026-01-02T15:04:05Z msg=dump stack=%q\n", text)
	},
	"logfmt lines": eachLine(func(i int, line string) string {
		if strings.ContainsAny(line, " \t=\"") {
			line = strconv.Quote(line)
		}
		return fmt.Sprintf("ts=2026-01-02T15:04:05.%dZ level=error msg=%s pod=web-1 stream=stderr\nmsg=main.f() pod=web-2", i, line)
	}),
	"among logfmt":      func(text string) string { return "level=warn msg=\"panic: was recovered\"\n" + text },
	"CSV":               table(',', inLines),
	"CSV, semicolons":   table(';', inLines),
	"CSV, newest first": table(',', reversed),
	"CSV, one cell":     table('\t', func(text string) []string { return []string{text} }),
	"array":             array("[%s]", `{"tags":["a"],"error":{"message":"x"},"message":%s}`, inLines),
	"array of lines":    array("[%s]\n", "%s", inLines),
	"array in object":   array(`{"events": [%s], "next": "f/1"}`, `{"timestamp": 1, "message": %s}`, inLines),
	"Loki":              array(`{"data":{"result":[{"stream":{"app":"bank"},"values":[%s]}]}}`, `["1767366245",%s]`, reversed),
	"newest first":      func(text string) string { return strings.Join(reversed(text), "\n") },
	"newest first, with times": func(text string) string {
		return "15:04:05 web-1 " + strings.Join(reversed(text), "\n15:04:05 web-1 ")
	},
	"beside a message": func(text string) string {
		return `{"msg":"goroutine dump","tags":["a"],"stack":` + quoted(text) + "}\n"
	},
	"in a JSON line": func(text string) string { return `{"msg":` + quoted(text) + "}\n" },
	"among output": func(text string) string {
		return recovered + strings.Repeat(chatter[:38], 5000) + text + chatter + recovered
	},
	"output between": eachLine(func(i int, line string) string { return line + strings.Repeat("\n"+chatter[:37], i%3/2) }),
	"BOM":            func(text string) string { return "\ufeff" + text },
	"UTF-16": func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	},
}

func TestADumpInALogGivesTheSameAnswer(t *testing.T) {
	for _, name := range []string{"go1.26-cycle-debug1", "go1.26-cycle-debug2", "go1.22-cycle-sigquit", "go1.26-tests", "go1.26-asleep", "go1.26-panic"} {
		text := dumpText(t, name)
		want := diagnoseText(t, text).want(0)
		same := func(form, log string) {
			in := diagnoseText(t, log)
			if <-in.done; in.stdout.String() != want {
				t.Errorf("%s, %s: got\n%s%s\nwant\n%s", name, form, &in.stdout, &in.stderr, want)
			}
		}
		for form, write := range logForms {
			same(form, write(text))
		}
		same("gzip", string(gzipped(t, []byte(text))))
		if strings.HasPrefix(text, "goroutine ") {
			same("after a logger's prefix", "panic: was recovered\n2026/01/02 15:04:05 main.go:7: dump: "+text)
			same("after two prefixes", logForms["CRI"]("2026/01/02 15:04:05 dump: "+text))
		}
	}
}

func TestDumpsOfSeveralPodsAreKeptApart(t *testing.T) {
	a, b := strings.Split(dumpText(t, "go1.26-cycle-debug2"), "\n"), strings.Split(dumpText(t, "go1.26-asleep"), "\n")
	var log string
	for i, line := range a {
		if log += "web-1 | " + line + "\n"; i < len(b) {
			log += "web-2 | " + b[i] + "\n"
		}
	}
	if got, want := verdicts(t, log), "critical deadlock main.main.func2:39?, critical deadlock ledger.Transfer:17"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACutDumpSaysSo(t *testing.T) {
	const says = "The dump is cut short"
	text, profile := dumpText(t, "go1.26-cycle-debug2"), dumpText(t, "go1.26-cycle-debug1")
	diagnoseText(t, text[:len(text)-90]).want(0, says, "[critical] deadlock: ledger.Transfer (ledger.go:17) holds")
	diagnoseText(t, text[300:]).want(0, says, "[critical] deadlock")
	diagnoseText(t, profile[:len(profile)/2]).want(0, says)
	if out := diagnoseText(t, "goroutine profile: total 2\n1 @ 0x1 0x2 0x3\n#\t0x1\tmain.main+0x1\t/a.go:1\n\n1 @ 0x3\n\n").want(0); strings.Contains(out, says) {
		t.Errorf("a goroutine that has yet to start is no cut:\n%s", out)
	}
	packed := gzipped(t, []byte(text))
	diagnoseText(t, string(packed[:len(packed)-20])).want(0, says)
	_, afterPanic, _ := strings.Cut(dumpText(t, "go1.26-tests"), "running tests:")
	diagnoseText(t, afterPanic).want(0, says)
	// The holder may be in the part that is missing.
	tests := dumpText(t, "go1.26-tests")
	cut := tests[:regexp.MustCompile(`ledger.go:27.*\n`).FindStringIndex(tests)[1]]
	if out := diagnoseText(t, cut).want(0, says, "No goroutine was found to hold ledger.Account.mu"); strings.Contains(out, "Withdraw (ledger.go") {
		t.Errorf("it blames a function:\n%s", out)
	}
}

func TestAPanicIsNotPassedOver(t *testing.T) {
	for _, before := range []string{"loading...", "done", "##[error]"} {
		if got := verdicts(t, before+dumpText(t, "go1.26-panic")); got != "critical death main.main:43" {
			t.Errorf("after %q: got %q", before, got)
		}
	}
	const value = `panic: refused id=4 msg="no" {"message":"no"}`
	diagnoseText(t, value+"\n\n"+recovered[strings.Index(recovered, "goroutine "):]).want(0, value[len("panic: "):])
	handled := strings.Replace(recovered, "main.f()", "main.guard()\n\t/a.go:7 +0x1\npanic({0x1?, 0x2?})\n\t/panic.go:1 +0x1\nmain.f()", 1)
	diagnoseText(t, handled).want(0, "It shows a panic in main.f (a.go:1), which was recovered")
}

func TestWhatIsNoDumpSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"hello\n":                       "standard input: this is no recording, execution trace or pprof profile, and it has no goroutine dump",
		"ok  \texample.com/a\t0.01s\n":  "no test timed out or crashed",
		"panic: oops\n":                 "cut before the stacks",
		"main.f()\n\t/a.go:1 +0x1\n":    "it has frames, but no line such as",
		"<html><body>404</body></html>": "a web page",
		"PK\x03\x04\x00\x00":            "a zip archive",
		"g\x00o\x00r\x00o\x00":          "UTF-16 with no byte order mark",
		"<l>goroutine 1 [running]:</l>": "among other fields, in a form that is not known",
		"\x01\x02\x03\x00":              "not text",
	} {
		diagnoseText(t, text).want(exitFailed, want)
	}
	diagpipe(t, "diagnose", dumpFile("go1.26-panic"), "--source", dumpFile("go1.26-panic")).want(exitUsage, "is not a folder")
}

func TestADumpsTextStaysText(t *testing.T) {
	text := strings.ReplaceAll(dumpText(t, "go1.26-panic"), "main.main", "main.\x1b]0;x\a</script><b>")
	t.Chdir(t.TempDir())
	writeFile(t, "dump", []byte(text))
	diagpipe(t, "convert", "dump", "-o", "saved.nettrace").want(0)
	for _, line := range []string{"diagnose dump", "diagnose saved.nettrace -f json", "goroutines dump", "report dump", "diff dump dump"} {
		if out := diagpipe(t, strings.Fields(line)...).want(0, "</script>"); strings.ContainsAny(out, "\x1b\a") || strings.Contains(out, "hunter2") {
			t.Errorf("%s: %q", line, out)
		}
	}
	diagpipe(t, "convert", "dump", "-o", "page.html").want(0)
	if bytes.Contains(readFile(t, "page.html"), []byte("</script><b>")) {
		t.Error("the page has a frame's name as markup")
	}
	if out := diagpipe(t, "convert", "saved.nettrace", "-f", "ndjson", "-o", "-").want(0, "postgres://db/bank"); strings.Contains(out, "hunter2") {
		t.Error("the recording has the password")
	}
}

func TestEveryCommandTakesADump(t *testing.T) {
	file := dumpFile("go1.26-cycle-sigquit")
	diagpipe(t, "diagnose", file).want(0, "$ diagpipe goroutines ")
	if out := diagnoseText(t, dumpText(t, "go1.26-cycle-sigquit")).want(0); strings.Contains(out, "$ diagpipe") {
		t.Errorf("it gives a command for input that is gone:\n%s", out)
	}
	diagpipe(t, "goroutines", file, bankSource).want(0, "6 goroutines", "ledger.(*Account).Balance (ledger.go:27)  [stuck; on ledger.Account.mu; started by main.main (main.go:23)]")
	diagpipe(t, "goroutines", dumpFile("go1.26-tests")).want(0, "===== example.com/bank/ledger =====", "===== example.com/bank/queue =====", "queue.work")
	diagpipe(t, "report", dumpFile("go1.26-tests")).want(0, "holds 2 dumps; this is the first")
	diagpipe(t, "explain", dumpFile("go1.26-panic")).want(0, "A dump cannot tell why work was slow")
	diagpipe(t, "diagnose", dumpFile("go1.26-panic")).want(0, "Cannot tell deadlock, stuck: The dump has only one goroutine.")
	diagpipe(t, "diagnose", dumpFile("go1.26-tests")).want(0, "Checked on each: death, deadlock, stuck.")
	diagpipe(t, "report", file, "--inclusive").want(0, "ledger.Transfer")
	v := startViewer(t, dumpFile("go1.26-tests"), bankSource)
	v.ask("GET /captures/ledger/diagnose", 200, "Withdraw (ledger.go:33) may have left")
	v.ask("GET /captures/queue/goroutines", 200, "queue.work")
	v.interrupt()
}

func TestTwoDumpsShowWhatGrewAndWhatDidNotMove(t *testing.T) {
	diagpipe(t, "diff", dumpFile("go1.26-leak")).want(0, "Goroutines in main.ask (main.go:66) (chan send) grew from 10 to 40, and 10 did not move.")
	cycle := dumpFile("go1.26-cycle-debug2")
	diagpipe(t, "diff", cycle, cycle).want(0, "2 goroutines in ledger.Transfer (ledger.go:20) (mutex) did not move.")
	diagpipe(t, "diff", cycle, dumpFile("go1.26-cycle-debug1")).want(0, "No group of goroutines grew much.", "Which goroutines did not move is not known")
	diagpipe(t, "diff", cycle).want(exitUsage, "missing a recording")
}

func TestDumpsOfTwoKindsShowWhatDidNotMove(t *testing.T) {
	const top, rest = "goroutine 7 [chan send]:\n", "main.ask()\n\t/a.go:5 +0x1\ncreated by main.main in goroutine 1\n\t/a.go:9 +0x1\n\ngoroutine 1 [sleep]:\nmain.main()\n\t/a.go:10 +0x1\n"
	const parks = "runtime.gopark()\n\t/proc.go:1 +0x1\nruntime.chansend()\n\t/chan.go:1 +0x1\nruntime.chansend1()\n\t/chan.go:2 +0x1\n"
	piped(t, []byte(top+rest+"SIGQUIT: quit\n\n"+top+parks+rest), "diff", "-").want(0, "1 goroutine in main.ask (a.go:5) (chan send) did not move.")
}

func TestAnOldLeakStillGrows(t *testing.T) {
	dump := func(status string, first, last int) (text string) {
		for id := first; id <= last; id++ {
			text += fmt.Sprintf("goroutine %d [%s]:\nmain.ask()\n\t/a.go:5 +0x1\ncreated by main.main in goroutine 1\n\t/a.go:9 +0x1\n\n", id, status)
		}
		return "SIGQUIT: quit\n\n" + text
	}
	piped(t, []byte(dump("select", 1, 1000)+dump("select", 1, 1050)), "diff", "-").want(0, "grew from 1,000 to 1,050, and 1,000 did not move")
	piped(t, []byte(dump("chan send", 1, 1000)+dump("chan send", 2001, 3050)), "diff", "-").want(0, "grew from 1,000 to 1,050.")
	piped(t, []byte(dump("select", 1, 1000)+dump("select", 501, 1550)), "diff", "-").want(0, "No group of goroutines grew much")
}

// manyGoroutines returns a dump in which half wait in cycles of two locks, and half for a lock of those.
func manyGoroutines(n int) []byte {
	const lock = "goroutine %d [sync.Mutex.Lock, 3 minutes]:\ninternal/sync.runtime_SemacquireMutex(0x0?, 0x0?, 0x0?)\n\t/usr/local/go/src/runtime/sema.go:95 +0x25\n" +
		"internal/sync.(*Mutex).lockSlow(%#x)\n\t/usr/local/go/src/internal/sync/mutex.go:149 +0x15d\ninternal/sync.(*Mutex).Lock(...)\n\t/usr/local/go/src/internal/sync/mutex.go:70\n" +
		"sync.(*Mutex).Lock(...)\n\t/usr/local/go/src/sync/mutex.go:46\n"
	const serve = "example.com/bank.route%d({0x7a1f20, 0xc0001c2000}, %#x)\n\t/build/bank/routes.go:%[1]d +0x4c\nnet/http.HandlerFunc.ServeHTTP(0xc000110000?, {0x7a1f20?, 0xc0001c2000?}, 0x0?)\n" +
		"\t/usr/local/go/src/net/http/server.go:2286 +0x29\nnet/http.serverHandler.ServeHTTP({0xc000112000?}, {0x7a1f20?, 0xc0001c2000?}, 0x6?)\n\t/usr/local/go/src/net/http/server.go:3311 +0x8e\n" +
		"net/http.(*conn).serve(%#[2]x, {0x7a2438, 0xc000114000})\n\t/usr/local/go/src/net/http/server.go:2073 +0x650\ncreated by net/http.(*Server).Serve in goroutine 1\n\t/usr/local/go/src/net/http/server.go:3464 +0x485\n\n"
	var text []byte
	for i := range n {
		own, other := 0xc000200000+32*i, 0xc000200000+32*(i^1)
		if i < n/2 {
			text = fmt.Appendf(text, lock+"example.com/bank/ledger.Transfer(%#x, %#x)\n\t/build/bank/ledger/ledger.go:20 +0xc5\n", i+2, other+16, own, other)
		} else {
			text = fmt.Appendf(text, lock+"example.com/bank/ledger.(*Account).Balance(0x0?)\n\t/build/bank/ledger/ledger.go:27 +0x45\n", i+2, own-16*n+16)
		}
		text = fmt.Appendf(text, serve, i%100+1, 0xc010000000+256*i)
	}
	return text
}

// BenchmarkDiagnoseDump leaves its input in the folder that DIAG_KEEP names, if any, for measuring the command's memory.
func BenchmarkDiagnoseDump(b *testing.B) {
	for _, c := range []struct {
		name, form string
		n          int
	}{{"10000", "", 10_000}, {"100000", "", 100_000}, {"100000-prefixed", "CRI", 100_000}, {"100000-json", "Docker's file", 100_000}} {
		b.Run(c.name, func(b *testing.B) {
			name, text := filepath.Join(cmp.Or(os.Getenv("DIAG_KEEP"), b.TempDir()), "dump-"+c.name+".txt"), manyGoroutines(c.n)
			if c.form != "" {
				text = []byte(logForms[c.form](string(text)))
			}
			if err := os.WriteFile(name, text, 0o600); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				var out transcript
				run(&env{stop: b.Context(), abort: b.Context(), stdout: &out, stderr: &out}, []string{"diagnose", name, bankSource})
				if !strings.HasPrefix(out.String(), "[critical] deadlock: ledger.Transfer (ledger.go:17) holds") {
					b.Fatalf("%.2000s", &out)
				}
			}
		})
	}
}
