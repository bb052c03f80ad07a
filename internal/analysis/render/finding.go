package render

import (
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind     string         `json:"kind"`
	Severity rules.Severity `json:"severity"`
	// Summary stands alone: it has the figures, and names the first culprit and the requests.
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	// Command digs deeper.
	Command string `json:"command,omitempty"`
	// At is where the trouble showed, and Culprits the code to change, most likely first.
	At       *model.Frame    `json:"at,omitempty"`
	Culprits []rules.Culprit `json:"culprits"`
	Basis    rules.Basis     `json:"basis"`
	// Key is the same for one cause of one kind, on any host.
	Key      string   `json:"key"`
	Evidence Evidence `json:"evidence"`
	// Details is evidence as lines of text, such as a crash's.
	Details []string `json:"details,omitempty"`
}

// Evidence is the figures behind a finding. The keys route, func, request and traceId
// mean the same in every kind, and link is the route that shows more.
type Evidence map[string]any

// draft is a finding that is being worded.
type draft struct {
	*Finding
	found  *rules.Finding
	result *rules.Result
	target Target
	// The question that digs deeper, about one route unless that is "".
	ask   question
	route string
}

func findingsOf(result *rules.Result, target Target) []*Finding {
	all := []*Finding{}
	for _, f := range result.Findings {
		all = append(all, findingOf(result, f, target))
	}
	return all
}

func findingOf(result *rules.Result, f *rules.Finding, target Target) *Finding {
	at := f.At
	at.User = false
	d := &draft{found: f, result: result, target: target, Finding: &Finding{
		Kind: string(f.Kind), Severity: f.Severity, At: pointer(at), Culprits: f.Culprits, Basis: f.Basis, Key: f.Key.Shared(), Evidence: Evidence{},
	}}
	d.word()
	d.sayPeers()
	if d.At != nil {
		d.Evidence["func"] = at.Func
	}
	if canAnswer(result.Model, d.ask) {
		target.dig(d.Finding, d.ask, d.route)
	}
	return d.Finding
}

// word has a case for each type of fault.
func (d *draft) word() {
	switch fault := d.found.Fault.(type) {
	case rules.Died:
		d.died(fault)
	case rules.DiedEarlier:
		d.diedEarlier(fault)
	case rules.HeapAtLimit:
		d.heapAtLimit(fault)
	case rules.ContainerFull:
		d.containerFull(fault)
	case rules.HeapLeak:
		d.heapLeak(fault)
	case rules.NativeLeak:
		d.nativeLeak(fault)
	case rules.Thrashing:
		d.thrashing(fault)
	case rules.Throttled:
		d.throttled(fault)
	case rules.Overloaded:
		d.overloaded(fault)
	case rules.Spinning:
		d.spinning(fault)
	case rules.Wasteful:
		d.wasteful(fault)
	case rules.Hot:
		d.hot(fault)
	case rules.ManyThreads:
		d.manyThreads(fault)
	case rules.ManyDescriptors:
		d.manyDescriptors(fault)
	case *rules.DescriptorLeak:
		d.descriptorLeak(fault)
	case rules.Churn:
		d.churn(fault)
	case *rules.Hang:
		d.hang(fault)
	case *rules.HungLocks:
		d.hungLocks(fault)
	case rules.Stalled:
		d.stalled(fault)
	case rules.Unmoved:
		d.unmoved(fault)
	case rules.Growing:
		d.growing(fault)
	case *rules.Backlog:
		d.backlog(fault)
	case rules.GrowingTotal:
		d.growingTotal(fault)
	case rules.PoolDry:
		d.poolDry(fault)
	case rules.Slowed:
		d.slowed(fault)
	case rules.SlowEndpoint:
		d.slowEndpoint(fault)
	case *rules.CallsFail:
		d.callsFail(fault)
	case rules.Retrying:
		d.retrying(fault)
	case rules.LogsErrors:
		d.logsErrors(fault)
	case rules.Canceled:
		d.canceled(fault)
	case rules.Failing:
		d.failing(fault)
	default:
		panic(fmt.Sprintf("no words for the fault %T", fault))
	}
}

// say adds a sentence to the summary.
func (d *draft) say(format string, args ...any) {
	d.Summary = strings.TrimSpace(d.Summary + " " + fmt.Sprintf(format, args...))
}

// sayCulprit begins the summary with what the first culprit does, if there is one.
func (d *draft) sayCulprit(does string) {
	if len(d.Culprits) > 0 {
		d.say("%s %s%s.", d.Culprits[0].Frame(), when(d.Culprits[0].Guess, "probably "), does)
	}
}

// about puts a request into the evidence.
func (d *draft) about(r *model.Request) {
	d.Evidence["request"] = r.ID
	if r.TraceID != "" {
		d.Evidence["traceId"] = r.TraceID
	}
}
