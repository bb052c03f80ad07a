// Package rules judges a model: it says what is wrong, and whose code is to blame.
//
// A rule is a function of the [Facts] that changes nothing. It gives typed findings, with no
// sentences, and declares the evidence that it needs. Every question is a selection from the one
// table, so two answers about one recording cannot disagree.
//
// A rule must stay silent on a healthy process: a finding that is not a fault costs more than a
// fault that is missed, since it teaches people to ignore the rest. Its figures are in package threshold.
package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
)

// Kind is the kind of a finding. Answers give it as it is.
type Kind string

// The kinds.
const (
	Death           Kind = "death"
	MemoryLimit     Kind = "memory-limit"
	Deadlock        Kind = "deadlock"
	GC              Kind = "gc"
	HotCode         Kind = "hot-code"
	Throttling      Kind = "throttling"
	CPU             Kind = "cpu"
	Pool            Kind = "pool"
	Stuck           Kind = "stuck"
	GoroutineLeak   Kind = "goroutine-leak"
	Backlogs        Kind = "backlog"
	GoroutineGrowth Kind = "goroutine-growth"
	HeapGrowth      Kind = "heap-growth"
	NativeMemory    Kind = "native-memory"
	Threads         Kind = "threads"
	Descriptors     Kind = "descriptors"
	ConnectionChurn Kind = "connection-churn"
	SlowRequests    Kind = "slow-requests"
	Retries         Kind = "retries"
	FailingCalls    Kind = "failing-calls"
	Errors          Kind = "errors"
	ErrorLogs       Kind = "error-logs"
)

// Question is a set of the questions that select a rule.
type Question uint8

// The questions.
const (
	Diagnose Question = 1 << iota
	Explain
	ListGoroutines
	ListDescriptors
)

type rule struct {
	kind Kind
	run  func(*Facts) []*Finding
	// needs is the evidence without which it cannot run. wants is that without which its silence proves nothing.
	needs, wants []Evidence
	// also has the questions that select it beside Diagnose.
	also Question
	// leadsTo lists the kinds that this fault can cause.
	leadsTo []Kind
}

var (
	counters   = []Evidence{TookCounters, TwoReadings}
	requests   = []Evidence{TookRequests, SomeRequest}
	calls      = []Evidence{TookCalls, SomeCall, ReadTrouble}
	goroutines = []Evidence{SawWhoWaits, WatchedWaits, InTime}
)

// table has each cause before its effects.
var table = []rule{
	{kind: Death, run: died, wants: []Evidence{WholeFile, TookCounters, TwoReadings, KnowsMemoryLimit}},
	{kind: MemoryLimit, run: atMemoryLimit, needs: append(counters[:2:2], KnowsMemoryLimit), leadsTo: []Kind{GC, CPU, Throttling, SlowRequests}},
	{
		kind: Deadlock, run: deadlocked, wants: goroutines, also: Explain | ListGoroutines,
		leadsTo: []Kind{Pool, Stuck, GoroutineGrowth, Descriptors, SlowRequests, Errors},
	},
	{kind: HotCode, run: hotCode, needs: []Evidence{SampledCPU}, leadsTo: []Kind{GC, Throttling, CPU}},
	{kind: GC, run: thrashing, needs: counters, leadsTo: []Kind{CPU, Throttling, SlowRequests}},
	{kind: Throttling, run: throttled, needs: append(counters[:2:2], KnowsThrottling), leadsTo: []Kind{CPU, SlowRequests}},
	{kind: CPU, run: overloaded, needs: counters, leadsTo: []Kind{SlowRequests}},
	{
		kind: Pool, run: dryPools, wants: []Evidence{TookRequests, InTime, SomeRequest}, also: Explain | ListGoroutines,
		leadsTo: []Kind{GoroutineGrowth, SlowRequests, Errors},
	},
	{
		kind: Stuck, run: stuck, wants: append(goroutines[:3:3], KnowsWhoMoved), also: Explain | ListGoroutines,
		leadsTo: []Kind{GoroutineGrowth, SlowRequests},
	},
	{kind: GoroutineLeak, run: leakedGoroutines, needs: []Evidence{SawWaits}, wants: []Evidence{MayWalk, WalkFinished}, also: ListGoroutines, leadsTo: []Kind{GoroutineGrowth}},
	{
		kind: Backlogs, run: backlogs, wants: []Evidence{SawGoroutines, InTime, KnowsConsumers, SeesQueues}, also: ListGoroutines,
		leadsTo: []Kind{GoroutineGrowth, HeapGrowth, SlowRequests},
	},
	{
		kind: GoroutineGrowth, run: growingGoroutines, wants: []Evidence{KnowsGoroutineTotal, CountedOften}, also: ListGoroutines,
		leadsTo: []Kind{HeapGrowth, Threads, Descriptors},
	},
	{kind: HeapGrowth, run: growingHeap, needs: []Evidence{LongEnough, KnowsHeapSize}, wants: []Evidence{KnowsWhatIsGarbage}},
	{kind: Threads, run: manyThreads, needs: append(counters[:2:2], KnowsThreads), leadsTo: []Kind{NativeMemory}},
	{kind: NativeMemory, run: growingOutside, needs: []Evidence{LongEnough, KnowsOutside}},
	{kind: Descriptors, run: manyDescriptors, needs: []Evidence{KnowsDescriptors}, also: ListDescriptors},
	{kind: Retries, run: retries, needs: calls},
	{kind: ConnectionChurn, run: churningConnections, needs: []Evidence{ListedDescriptors, KnowsWhoConnects}, also: ListDescriptors},
	{kind: SlowRequests, run: slowRequests, wants: requests, also: Explain},
	{kind: FailingCalls, run: failingCalls, needs: calls},
	{kind: Errors, run: failingEndpoints, wants: []Evidence{TookOutcomes, SomeOutcome}},
	{kind: ErrorLogs, run: errorLogs, needs: []Evidence{TookLogs, SomeLog, ReadTrouble}, wants: []Evidence{LoggedLongEnough}},
}

// Facts is a model, and the judgements of it that several rules share.
type Facts struct {
	*model.Model
	// Goroutines has the most suspect groups first.
	Goroutines []*Goroutines
	// Hangs has the roots of the waits that do not end, the worst first.
	Hangs []*Hang
	// Locks is nil unless waits for a mutex do not move, and no hang accounts for them.
	Locks *HungLocks
	// Leaks are the descriptors that leak, the fastest first.
	Leaks    []*DescriptorLeak
	Backlogs []*Backlog
	// Explanations has one for each of the model's delays.
	Explanations []*Explanation

	// These are set by [Facts.Judge]. Slow groups the explanations by cause, worst first.
	Slow []*SlowGroup
	// Usual are the endpoints that percentiles are taken of: those without long polls.
	Usual  []*model.Endpoint
	Median time.Duration
}

// Examine works out what each goroutine and each request was up to.
func Examine(m *model.Model) *Facts {
	f := &Facts{Model: m}
	f.judgeGoroutines()
	f.Leaks = f.findLeaks()
	f.Backlogs = f.findBacklogs()
	for _, d := range m.Delays {
		f.Explanations = append(f.Explanations, f.explain(d))
	}
	f.agreeOnLongPolls()
	return f
}

// Result is the answer to a question.
type Result struct {
	*Facts
	// Findings has the worst first, and a cause before its effects.
	Findings []*Finding
	// Omitted counts the lesser findings of kinds that had too many.
	Omitted int
	// Checked lists the kinds that could be judged, whether or not they were found.
	Checked []Kind
	Unknown []Unknown
}

// Unknown is a kind that could not be judged.
type Unknown struct {
	Kind  Kind
	Lacks Evidence
}

// maxOfKind bounds the findings of one rule.
const maxOfKind = 8

// Judge runs the rules that a question selects.
func (f *Facts) Judge(q Question) *Result {
	f.groupByCause()
	r := &Result{Facts: f}
	for _, rule := range table {
		if q != Diagnose && rule.also&q == 0 {
			continue
		}
		var found []*Finding
		lacks := f.firstLacking(rule.needs)
		if lacks == none {
			found = rule.run(f)
		}
		if toldAsHang := rule.kind == Death && f.Death != nil; lacks == none && len(found) == 0 && !toldAsHang {
			lacks = f.firstLacking(rule.wants)
		}
		if lacks == none {
			r.Checked = append(r.Checked, rule.kind)
		} else {
			r.Unknown = append(r.Unknown, Unknown{rule.kind, lacks})
		}
		slices.SortStableFunc(found, worstFirst)
		r.Omitted += max(len(found)-maxOfKind, 0)
		for _, finding := range found[:min(len(found), maxOfKind)] {
			finding.Kind, finding.leadsTo = rule.kind, rule.leadsTo
			finding.Culprits = f.changeable(finding.Culprits)
			finding.Peers = f.peersOf(finding)
			r.Findings = append(r.Findings, finding)
		}
	}
	r.putRootsFirst()
	return r
}

func worstFirst(a, b *Finding) int { return cmp.Compare(b.Severity.Rank(), a.Severity.Rank()) }

// putRootsFirst orders the findings by severity, where a fault is as severe as the worst that it can cause.
func (r *Result) putRootsFirst() {
	all := r.Findings
	for i := range all {
		// The table has pools early, but what keeps a pool's connections busy comes earlier still.
		if at := slices.IndexFunc(all[:i], all[i].drains); at >= 0 {
			root := all[i]
			copy(all[at+1:i+1], all[at:i])
			all[at] = root
		}
	}
	for i, cause := range slices.Backward(all) {
		for _, effect := range all[i+1:] {
			if cause.drains(effect) {
				effect.Root = cause
			}
			if cause.IsFault() && (effect.Root == cause || slices.Contains(cause.leadsTo, effect.Kind)) {
				cause.Severity = worse(cause.Severity, effect.Severity)
			}
		}
	}
	slices.SortStableFunc(all, worstFirst)
}
