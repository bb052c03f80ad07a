//go:build unix

package incidents

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	healthyRuns  = flag.Int("runs", 1, "how many times to diagnose each healthy service")
	healthyTries = flag.Int("tries", 3, "how many tries a run has on a busy machine; 1 on an idle one")
	healthyWatch = flag.Duration("watch", 3*time.Second, "how long each of those diagnoses watches")
)

type finding struct {
	Kind, Severity, Summary, Advice string
}

// starved reports whether the finding may be true of any program on a machine that others keep busy. They slow its peers too.
func (f finding) starved() bool {
	return f.Kind == "slow-requests" || f.Kind == "throttling" || strings.Contains(f.Advice, "Other processes")
}

// warnings diagnoses a service, and leaves out the notes.
func warnings(t *testing.T, url string) []finding {
	var d struct {
		Checked  []string
		Findings []finding
	}
	answer := ask(t, "GET", fmt.Sprintf("%s/debug/diag/diagnose?format=json&seconds=%g", url, healthyWatch.Seconds()))
	if err := json.Unmarshal([]byte(answer), &d); err != nil || !slices.Contains(d.Checked, "errors") {
		t.Fatalf("no request was judged (%v): %.2000s", err, answer)
	}
	return slices.DeleteFunc(d.Findings, func(f finding) bool { return f.Severity == "note" })
}

// The services run one at a time.
func TestHealthyServicesGetNoWarning(t *testing.T) {
	healthy := build(t, "testdata/healthy")
	for name, command := range map[string][]string{
		"app":                        {build(t, "../../examples/app"), "-addr=127.0.0.1:0"},
		"bookshop":                   {build(t, "../../examples/bookshop"), "-addr=127.0.0.1:0"},
		"404s and cancelled clients": {healthy, "abandoned"},
		"a retry that succeeds":      {healthy, "retrying"},
		"a large mapped file":        {healthy, "mapped"},
		"compressing all day":        {healthy, "compressing"},
	} {
		t.Run(name, func(t *testing.T) {
			url, _, _ := strings.Cut(start(t, command[0], command[1:]...)[0], "/debug/")
			for run := range *healthyRuns {
				found := warnings(t, url)
				for try := 1; try < *healthyTries && slices.ContainsFunc(found, finding.starved); try++ {
					t.Logf("the machine may be too busy: %s", found[0].Summary)
					found = warnings(t, url)
				}
				for _, f := range found {
					t.Errorf("run %d: [%s] %s: %s", run+1, f.Severity, f.Kind, f.Summary)
				}
			}
		})
	}
}
