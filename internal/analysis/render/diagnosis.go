package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Diagnosis says what is wrong with a process.
type Diagnosis struct {
	Summary  string        `json:"summary"`
	Process  event.Process `json:"process"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"`
	// Findings has the worst first, and a cause before its effects.
	Findings []*Finding `json:"findings"`
	// Checked lists the kinds that could be judged, whether or not they were found.
	Checked []string  `json:"checked"`
	Unknown []Unknown `json:"unknown"`
	Notes   []string  `json:"notes"`

	isDump bool
}

// Unknown is a kind that could not be judged.
type Unknown struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

// NewDiagnosis words a result. Its commands are for the target.
func NewDiagnosis(result *rules.Result, target Target) *Diagnosis {
	notes := notesOn(result.Model)
	notes.add(result.Omitted > 0, "There is no room here for %s of the same kinds.", words.Count(result.Omitted, "lesser finding"))
	d := &Diagnosis{
		Process: result.Info.Process, Start: time.Unix(0, result.Span.From).UTC(), Duration: result.Span.Length(),
		Findings: findingsOf(result, target), Checked: []string{}, Unknown: []Unknown{}, Notes: notes, isDump: result.Waits.IsMoment,
	}
	for _, kind := range result.Checked {
		d.Checked = append(d.Checked, string(kind))
	}
	for _, u := range result.Unknown {
		d.Unknown = append(d.Unknown, Unknown{string(u.Kind), whyUnknown(result, u.Lacks, target)})
	}
	switch {
	case hasFault(d.Findings):
		d.Summary = d.Findings[0].Summary
	case result.Waits.IsMoment:
		d.Summary = "Nothing in this dump is known to be stuck."
	case len(d.Checked) == 0, d.Duration == 0 && result.Info.Origin() == event.FromProfile:
		d.Summary = cmp.Or(whyOriginCannot(result.Model, "what is wrong"), "This recording has nothing to diagnose by.")
	case len(d.Unknown) > 0:
		d.Summary = fmt.Sprintf("Nothing stands out in %s, though %d of %s could not be made.",
			words.Duration(d.Duration), len(d.Unknown), words.Count(len(d.Unknown)+len(d.Checked), "check"))
	default:
		d.Summary = fmt.Sprintf("Nothing stands out in %s.", words.Duration(d.Duration))
	}
	return d
}

func hasFault(all []*Finding) bool { return len(all) > 0 && all[0].Severity != rules.Note }

// WriteText writes the answer, each finding, and then what was and was not checked.
func (d *Diagnosis) WriteText(w io.Writer) error {
	var p page
	p.findings(d.Summary, d.Findings)
	if !d.isDump {
		p.line("This is %s, for %s from %s.", words.Process(d.Process), words.Duration(d.Duration), d.Start.Format(time.RFC3339))
	}
	if len(d.Checked) > 0 {
		p.line("Checked: %s.", strings.Join(d.Checked, ", "))
	}
	p.unknown(d.Unknown, ": ")
	p.lines(d.Notes)
	return p.flush(w)
}

// findings begins with the summary, unless that is the first finding's.
func (p *page) findings(summary string, all []*Finding) {
	if !hasFault(all) {
		p.line("%s", summary)
		p.line("")
	}
	for _, f := range all {
		p.line("[%s] %s: %s", f.Severity, f.Kind, f.Summary)
		p.line("  %s", f.Advice)
		if f.Command != "" {
			p.line("  $ %s", f.Command)
		}
		for _, detail := range f.Details {
			p.line("  %s", detail)
		}
		p.line("")
	}
}

// unknown gives the kinds with one reason one line.
func (p *page) unknown(all []Unknown, separator string) {
	kinds := map[string][]string{}
	for _, u := range all {
		kinds[u.Reason] = append(kinds[u.Reason], u.Kind)
	}
	for _, u := range all {
		if same := kinds[u.Reason]; same[0] == u.Kind {
			p.line("Cannot tell %s%s%s", strings.Join(same, ", "), separator, u.Reason)
		}
	}
}

const (
	noGoroutines   = "The recording does not say where goroutines were, as go.goroutines and go.sched do."
	brieflyWatched = "The recording is too short to show what goroutines do over time."
)

var lackWords = map[rules.Evidence]string{
	rules.WholeFile:  "The file was cut short, as when its process dies or a download breaks off. Only the black box records a death.",
	rules.LongEnough: "The recording is too short to show growth.",
	rules.InTime: "The process is too short of CPU to study its own requests and execution trace in time. " +
		"Save them with diagpipe collect URL --duration 10s --providers go.runtime,go.sched,@request,@call, and run diagpipe diagnose on the file.",
	rules.TookCounters:        "The recording did not take go.runtime.",
	rules.TwoReadings:         "The recording is too short to have two readings of the runtime's counters.",
	rules.KnowsMemoryLimit:    "The recording's counters do not say how much memory the process had.",
	rules.KnowsThreads:        "The recording's counters do not say how many threads there were.",
	rules.KnowsThrottling:     "This system does not say whether the process is throttled: it has no cgroup with a CPU controller.",
	rules.SampledCPU:          "The recording has no samples of go.cpu.",
	rules.KnowsDescriptors:    "The recording does not say how many descriptors were open over time, as go.descriptors and go.runtime do on Linux.",
	rules.ListedDescriptors:   "The recording does not say which connections were open over time, as go.descriptors does on Linux.",
	rules.KnowsWhoConnects:    "Many connections were made here, but only the execution trace of go.sched tells whether this process made them.",
	rules.KnowsHeapSize:       "The recording has neither the samples of go.heap nor two readings of go.runtime.",
	rules.KnowsOutside:        "The recording does not say what the memory outside Go is made of over time, as go.memory does on Linux.",
	rules.TookRequests:        "The recording did not take requests, as @request and go.sched do.",
	rules.TookOutcomes:        "The recording did not take requests, as @request does.",
	rules.SomeOutcome:         "No request said how it ended. Those of diag.Middleware, diag.StartJob and the integrations do.",
	rules.TookCalls:           "The recording did not take calls, as @call does.",
	rules.SomeCall:            "No call ended while it was recording. Calls come from diag.Transport, diagsql and the integrations.",
	rules.SomeLog:             "No line was logged while it was recording. Lines come from diag.LogHandler and diagzap.",
	rules.LoggedLongEnough:    "The recording is too short to tell steady errors from a burst.",
	rules.TookLogs:            "The recording did not take logs, as @log does.",
	rules.ReadTrouble:         "Calls failed or errors were logged, but the process is too short of CPU to study them in time.",
	rules.SomeRequest:         "No request began while it was recording. Requests come from diag.Middleware, diag.StartJob and the integrations.",
	rules.SawGoroutines:       noGoroutines,
	rules.SawWhoWaits:         noGoroutines,
	rules.KnowsGoroutineTotal: noGoroutines,
	rules.WatchedWaits:        brieflyWatched,
	rules.CountedOften:        brieflyWatched,
	rules.SawWaits:            "The recording does not say what goroutines wait for, as go.waits does.",
	rules.MayWalk:             "Only a walk of the heap shows that nothing can wake a goroutine, and none was made. A live /diagnose makes one, unless the host has WithoutHeapWalk.",
	rules.WalkFinished:        "The walk of the heap ran out of time or memory. On a process that is short of CPU, a longer recording gives it more time.",
	rules.KnowsConsumers:      "A consumer may be falling behind, but it takes 3 s of the execution trace of go.sched to tell whether it ever rests.",
	rules.KnowsWhoMoved:       "Some goroutines were at the same place each time, but only the execution trace of go.sched tells whether they were the same ones.",
}

func whyUnknown(result *rules.Result, lacks rules.Evidence, target Target) string {
	if lacks == rules.KnowsWhatIsGarbage {
		return whyGrowthIsUnclear(result, target)
	}
	return cmp.Or(whyOriginLacks(result.Model, lacks), lackWords[lacks])
}
