// Package diagnose says what is wrong with a process, from a recording of it.
//
// A few passes over the recording gather the facts (facts.go), in a live diagnosis for a
// limited time (allowance.go). Then each rule, in a file named for its kind, gives
// findings, or stays silent, or says why it cannot tell. A rule must stay silent on a
// healthy process: a finding that is not a fault costs more than a fault that is missed,
// since it teaches people to ignore the rest.
//
// To add a rule, write its check in a new file and give it a row in [rules].
package diagnose

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/event"
)

// rule looks for one kind of fault.
type rule struct {
	kind string
	// check returns what it found, or else why it cannot tell, or neither if all is well.
	check func(*facts) (found []*Finding, cannotTell string)
	// leadsTo lists the kinds that this fault can cause.
	leadsTo []string
}

// rules has each cause before its effects.
var rules = []rule{
	{"death", checkDeath, nil},
	{"memory-limit", checkMemoryLimit, []string{"gc", "cpu", "throttling", "slow-requests"}},
	{"deadlock", checkDeadlock, []string{"pool", "stuck", "goroutine-growth", "descriptors", "slow-requests", "errors"}},
	{"gc", checkGC, []string{"cpu", "throttling", "slow-requests"}},
	{"throttling", checkThrottling, []string{"cpu", "slow-requests"}},
	{"cpu", checkCPU, []string{"slow-requests"}},
	{"pool", checkPool, []string{"goroutine-growth", "slow-requests", "errors"}},
	{"stuck", checkStuck, []string{"goroutine-growth", "slow-requests"}},
	{"goroutine-growth", checkGoroutineGrowth, []string{"heap-growth", "threads", "descriptors"}},
	{"heap-growth", checkHeapGrowth, nil},
	{"threads", checkThreads, nil},
	{"descriptors", checkDescriptors, nil},
	{"slow-requests", checkSlowRequests, nil},
	{"errors", checkErrors, nil},
}

// Options says what to diagnose.
type Options struct {
	Range event.Range
	// Target is how the reader reaches the process or the recording, for the commands in findings.
	Target Target
	// EarlierDeath may be set for a process that still runs.
	EarlierDeath *EarlierDeath
}

// Diagnose reads a recording and says what is wrong. Its tables are charged to src.Memory.
func Diagnose(ctx context.Context, src *explain.Source, o Options) (*Report, error) {
	f, err := gather(ctx, src, o)
	if err != nil {
		return nil, err
	}
	return f.judge(), nil
}

func (f *facts) judge() *Report {
	r := &Report{
		Process: f.info.Process, Start: time.Unix(0, f.from).UTC(), Duration: f.span(),
		Findings: []*Finding{}, Checked: []string{}, Unknown: []Unknown{}, Notes: f.notes(),
	}
	// Effects are judged first, so that a cause can be as severe as the worst of them.
	worst := map[string]Severity{}
	for _, rule := range slices.Backward(rules) {
		found, cannotTell := rule.check(f)
		if len(found) == 0 && cannotTell != "" {
			r.Unknown = append(r.Unknown, Unknown{rule.kind, cannotTell})
			continue
		}
		r.Checked = append(r.Checked, rule.kind)
		for _, finding := range found {
			finding.Kind = rule.kind
			for _, effect := range rule.leadsTo {
				finding.Severity = worse(finding.Severity, worst[effect])
			}
			worst[rule.kind] = worse(worst[rule.kind], finding.Severity)
		}
		r.Findings = slices.Insert(r.Findings, 0, found...)
	}
	slices.Reverse(r.Checked)
	slices.Reverse(r.Unknown)
	slices.SortStableFunc(r.Findings, func(a, b *Finding) int { return cmp.Compare(b.Severity.rank(), a.Severity.rank()) })
	r.Summary = r.summary()
	return r
}
