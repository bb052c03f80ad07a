//go:build linux && cgo

// Package profiles checks that Go's tools can do with diagpipe's CPU profiles whatever
// they can do with those of runtime/pprof. The runtime's own profile goes through the
// same checks, which shows that they ask for nothing more.
package profiles

import (
	"bufio"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

var everyBuild = flag.Bool("every-build", false, "run go build -pgo with every profile, which compiles the runtime again for each")

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func want(t *testing.T, what, got string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s lacks %s:\n%.3000s", what, pattern, got)
		}
	}
}

func fetch(t *testing.T, method, url string) []byte {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusServiceUnavailable && strings.Contains(url, "perf") && os.Getenv("CI") == "" {
		t.Skipf("%s", body)
	} else if err != nil || response.StatusCode >= 300 {
		t.Fatalf("%s: %s, %v: %s", url, response.Status, err, body)
	}
	return body
}

func save(t *testing.T, name string, data []byte) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// startHost builds testdata/host and runs it. It returns its URL.
func startHost(t *testing.T, flags ...string) string {
	program := filepath.Join(t.TempDir(), "host")
	// pprof names C's functions from the debugging information, whatever GOFLAGS says.
	run(t, "go", append(append([]string{"build", "-buildvcs=false", "-ldflags=-w=false", "-o", program}, flags...), "./testdata/host")...)
	host := exec.Command(program)
	stdin, _ := host.StdinPipe()
	stdout, _ := host.StdoutPipe()
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stdin.Close()
		if err := host.Wait(); err != nil {
			t.Errorf("the host ended with %v", err)
		}
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return "http://" + strings.TrimSpace(address)
}

// capture has a trigger fire, and returns the URL of what it saved.
func capture(t *testing.T, host string) string {
	diag := host + "/debug/diag"
	fetch(t, "POST", diag+"/triggers?name=fire&providers=go.http,go.cpu:::engine=signal&when=go.http/Request&after=1500ms")
	fetch(t, "GET", host+"/fire")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		var list struct{ Captures []struct{ ID string } }
		if err := json.Unmarshal(fetch(t, "GET", diag+"/captures"), &list); err != nil {
			t.Fatal(err)
		} else if len(list.Captures) > 0 {
			return diag + "/captures/" + list.Captures[0].ID
		}
	}
	t.Fatal("nothing was captured")
	return ""
}

func TestToolsTakeOurProfilesAsTheRuntimes(t *testing.T) {
	t.Setenv("PPROF_TMPDIR", t.TempDir())
	host := startHost(t)
	diag := host + "/debug/diag"
	theirs := fetch(t, "GET", host+"/debug/pprof/profile?seconds=2")
	live := func(engine string) func(*testing.T) []byte {
		return func(t *testing.T) []byte { return fetch(t, "GET", diag+"/pprof/profile?seconds=2&engine="+engine) }
	}
	for _, source := range []struct {
		name               string
		take               func(*testing.T) []byte
		labels, wholeBuild bool
	}{
		{"runtime", func(*testing.T) []byte { return theirs }, true, false},
		{"signal", live("signal"), true, true},
		{"pprof", live("pprof"), true, false},
		{"perf", live("perf"), false, false},
		{"file", func(t *testing.T) []byte {
			recording := save(t, "cpu.nettrace", fetch(t, "GET", diag+"/sample?seconds=1&format=nettrace"))
			run(t, "go", "run", "github.com/diagpipe/diagpipe/cmd/diagpipe", "convert", "-o", recording+".pprof", recording)
			data, _ := os.ReadFile(recording + ".pprof")
			return data
		}, true, false},
		{"capture", func(t *testing.T) []byte { return fetch(t, "GET", capture(t, host)+"/trace?format=pprof") }, true, false},
	} {
		t.Run(source.name, func(t *testing.T) {
			ours := source.take(t)
			compare(t, ours, theirs)
			usePprof(t, save(t, "ours.pprof", ours), save(t, "theirs.pprof", theirs), source.labels)
			build(t, save(t, "default.pgo", ours), source.wholeBuild || *everyBuild)
		})
	}
}

func TestPortableBuildsFeedTheCompilerToo(t *testing.T) {
	host := startHost(t, "-tags=diag_portable")
	compare(t, fetch(t, "GET", host+"/debug/diag/pprof/profile?seconds=2"), fetch(t, "GET", host+"/debug/pprof/profile?seconds=2"))
}

// compare wants the same program, the same functions, and the same calls as the compiler reads them.
func compare(t *testing.T, ours, theirs []byte) {
	t.Helper()
	describe := func(data []byte) (program profile.Mapping, starts map[string]int64) {
		p, err := profile.ParseData(data)
		if err != nil {
			t.Fatal(err)
		}
		starts = map[string]int64{}
		for _, f := range p.Function {
			starts[f.Name] = f.StartLine
		}
		m := p.Mapping[0]
		return profile.Mapping{Start: m.Start, Limit: m.Limit, Offset: m.Offset, File: m.File, BuildID: m.BuildID}, starts
	}
	gotProgram, got := describe(ours)
	wantProgram, wanted := describe(theirs)
	if gotProgram != wantProgram {
		t.Errorf("the program is %+v, want %+v", gotProgram, wantProgram)
	}
	for name, line := range wanted {
		if strings.Contains(name, "/work.") && got[name] != line {
			t.Errorf("%s starts at line %d, want %d", name, got[name], line)
		}
	}
	// Each call is its caller, its callee, and its line's offset within the caller.
	want(t, "what the compiler reads", run(t, "go", "tool", "preprofile", "-i", save(t, "cpu.pprof", ours)),
		`work\.Run\n.*work\.large\n2 `, `work\.Run\n.*work\.Circle\.Area\n3 `, `work\.Run\n.*work\.fold\[go\.shape\.uint64\]\n4 `)
}

func usePprof(t *testing.T, ours, theirs string, labels bool) {
	t.Helper()
	pprof := func(args ...string) string { return run(t, "go", append([]string{"tool", "pprof"}, args...)...) }
	want(t, "top", pprof("-top", ours), `work\.large`, `pack_blocks`)
	want(t, "list", pprof("-list", `Circle.*Area`, ours), `\dm?s +\d+:\s+(for range 300|.*the hot line)`)
	want(t, "disasm", pprof("-disasm", `work\.large`, ours), `\dms +[0-9a-f]+: [A-Z]+`)
	for _, args := range [][]string{{ours, theirs}, {theirs, ours}, {"-diff_base", theirs, ours}, {"-diff_base", ours, theirs}} {
		out := pprof(append([]string{"-top", "-nodefraction=0"}, args...)...)
		if ours := strings.Count(out, "work.large"); ours > 1 || ours == 0 && len(args) == 2 {
			t.Errorf("pprof %v has %d rows for one function:\n%s", args, ours, out)
		}
	}
	if labels {
		out := pprof("-top", "-tagfocus=tenant=acme", ours)
		if want(t, "tagfocus", out, `work\.large`); strings.Contains(out, "pack_blocks") {
			t.Errorf("tagfocus keeps another thread's work:\n%s", out)
		}
	}
}

// build has the compiler optimize by a profile: the whole program, or only the package that is looked at.
func build(t *testing.T, file string, whole bool) {
	t.Helper()
	const report = "-gcflags=github.com/diagpipe/diagpipe/e2e/profiles/testdata/work=-m"
	flags := []string{report + " -pgoprofile=" + file}
	if whole {
		flags = []string{report, "-pgo", file}
	}
	out := run(t, "go", slices.Concat([]string{"build"}, flags, []string{"-o", os.DevNull, "./testdata/bare"})...)
	want(t, "the compiler's report", out, `inlining call to large`, `PGO devirtualizing .*Other\.Area to Circle\.Area`)
}
