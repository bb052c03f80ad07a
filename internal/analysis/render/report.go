package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Report explains the slowest requests of a recording.
type Report struct {
	// Summary is the answer in a sentence or a few. Slow says whether there is a cause to report.
	Summary   string           `json:"summary"`
	Slow      bool             `json:"slow"`
	Start     time.Time        `json:"start"`
	Duration  time.Duration    `json:"durationNs"`
	Total     int              `json:"total"`
	Streams   int              `json:"streams,omitempty"`  // of Total; the percentiles leave them out
	Inferred  int              `json:"inferred,omitempty"` // of Total
	Median    time.Duration    `json:"medianNs"`
	P99       time.Duration    `json:"p99Ns"`
	Explained int              `json:"explained"`
	Groups    []*Group         `json:"groups"` // worst first
	InFlight  []*model.Request `json:"inFlight"`
	Earlier   []model.Earlier  `json:"earlier,omitempty"`
	// Findings are those of a diagnosis that are about slow or hung requests.
	Findings []*Finding `json:"findings"`
	Notes    []string   `json:"notes"`
	// Process is what the answer is about. One that spans several has Services instead.
	Process  event.Process `json:"process,omitzero"`
	Services []ServiceInfo `json:"services,omitempty"`

	asked    bool // the question was about some requests, so they are explained even if quick
	slowFrom time.Duration
	hangs    []*Finding // those that groups do not tell of in full, which come first
}

// Group is the requests that one cause slowed.
type Group struct {
	Summary  string           `json:"summary"` // names the slowest request and the cause
	Routes   []string         `json:"routes"`  // the requests' names, commonest first
	Cause    Cause            `json:"cause"`
	Count    int              `json:"count"`
	Total    time.Duration    `json:"totalNs"`
	Requests []*model.Request `json:"requests"`
	Culprits []*model.Request `json:"culprits,omitempty"`
	Slowest  *Explanation     `json:"slowest"`
	// Minor says that these were not slow: they were quick, or waited on purpose.
	Minor bool `json:"minor,omitempty"`
	// Services are those that have this cause, in an answer that spans several.
	Services []string `json:"services,omitempty"`

	judged *rules.SlowGroup
}

// ServiceInfo says which process a service's name stands for.
type ServiceInfo struct {
	Name    string        `json:"name"`
	Process event.Process `json:"process"`
}

// NewReport explains the slow requests of one recording.
func NewReport(result *rules.Result) *Report {
	r := &Report{Process: result.Info.Process, Notes: reportNotes(result)}
	r.fill([]*rules.Result{result}, result.Slow, func(*rules.Explanation) *model.Model { return result.Model })
	r.addFindings(result, "")
	if r.summarize(); !r.Slow {
		r.Summary = cmp.Or(whyOriginCannot(result.Model, "why work was slow"), r.Summary)
	}
	return r
}

// Service is one of several whose requests are explained together.
type Service struct {
	Name string
	*rules.Result
}

// NewJoinedReport explains the slow groups of several services. lostCalls says that some slow calls could not be followed.
func NewJoinedReport(services []Service, groups []*rules.SlowGroup, lostCalls bool) *Report {
	r := &Report{Notes: []string{}}
	var results []*rules.Result
	byName := map[string]*rules.Result{}
	for _, s := range services {
		results, byName[s.Name], r.Services = append(results, s.Result), s.Result, append(r.Services, ServiceInfo{s.Name, s.Info.Process})
		for _, note := range reportNotes(s.Result) {
			r.Notes = append(r.Notes, s.Name+": "+note)
		}
	}
	if lostCalls {
		r.Notes = append(r.Notes, "Some slow calls carried no trace context, so they could not be followed. "+
			"Use OpenTelemetry, or have diag.Transport send one with diag.SendTraceparent().")
	}
	r.fill(results, groups, func(e *rules.Explanation) *model.Model { return byName[e.Request.Service].Model })
	for _, g := range r.causes() {
		var replicas []string
		for _, s := range services {
			// One program may play several parts. A service that this one called is not its replica.
			if slices.Contains(g.Services, s.Name) || s.ProgramName() == byName[g.Services[0]].ProgramName() && !g.judged.Reaches(s.Name) {
				replicas = append(replicas, s.Name)
			}
		}
		g.Summary += when(len(replicas) > 1, " "+where(g.Services, replicas)+".")
	}
	for _, s := range services {
		r.addFindings(s.Result, "On "+s.Name+": ")
	}
	r.summarize()
	return r
}

func reportNotes(result *rules.Result) notes {
	all := notesOn(result.Model)
	all.add(result.Total == 0 && len(result.Census.Earlier) == 0, "%s", whyEmpty(result.Model))
	return all
}

func (r *Report) fill(results []*rules.Result, groups []*rules.SlowGroup, modelOf func(*rules.Explanation) *model.Model) {
	q := &results[0].Query
	r.Start, r.asked, r.slowFrom = time.Unix(0, results[0].Covered().From).UTC(), q.IsNarrow(), cmp.Or(q.Slow, threshold.AlwaysSlow)
	r.Groups, r.InFlight, r.Findings = []*Group{}, []*model.Request{}, []*Finding{}
	var usual []*model.Endpoint
	for _, result := range results {
		r.Duration, r.Total, r.Streams = max(r.Duration, result.Covered().Length()), r.Total+result.Total, r.Streams+result.Streams
		r.Inferred += result.Inferred
		r.Explained, r.Earlier, usual = r.Explained+len(result.Explanations), append(r.Earlier, result.Census.Earlier...), append(usual, result.Usual...)
		for _, e := range result.Explanations {
			if e.Request.InFlight {
				r.InFlight = append(r.InFlight, e.Request)
			}
		}
	}
	r.Median, r.P99 = model.Percentile(50, usual...), model.Percentile(99, usual...)
	for _, g := range groups {
		e := explanationOf(modelOf, g.Explanation)
		r.Groups = append(r.Groups, &Group{
			Summary: e.headline, Routes: g.Routes(), Cause: e.Cause, Count: len(g.Requests), Total: g.Total, Requests: g.Requests,
			Culprits: g.Blamed, Slowest: e, Minor: g.Minor, Services: g.Services, judged: g,
		})
	}
}

// addFindings leaves out the hangs that a question about other requests, or about another time, did not ask for.
func (r *Report) addFindings(result *rules.Result, prefix string) {
	for _, f := range result.Findings {
		if len(f.Victims) == 0 && (!result.Query.AsksNow() || r.asked && len(r.causes()) > 0) {
			continue
		}
		finding := findingOf(result, f, Target{})
		finding.Summary, r.Findings = prefix+finding.Summary, append(r.Findings, finding)
		pool, _ := f.Fault.(rules.PoolDry)
		if _, rooted := f.Fault.(*rules.Hang); f.IsFault() && (rooted || pool.Kept != nil || len(f.Victims) == 0) {
			r.hangs = append(r.hangs, finding)
		}
	}
}

// causes returns the groups that were slow, which come first.
func (r *Report) causes() []*Group {
	if i := slices.IndexFunc(r.Groups, func(g *Group) bool { return g.Minor }); i >= 0 {
		return r.Groups[:i]
	}
	return r.Groups
}

// nearest returns the group of the slowest request, if none was slow.
func (r *Report) nearest() (slowest *Group) {
	for _, g := range r.Groups {
		predates := g.judged.Unexplained() && g.Slowest.Request.Start.Before(r.Start)
		if (!g.judged.OnPurpose() && !predates || r.asked) && (slowest == nil || g.Slowest.Request.Duration > slowest.Slowest.Request.Duration) {
			slowest = g
		}
	}
	return slowest
}

// summarize sets Slow and Summary.
func (r *Report) summarize() {
	r.Slow = len(r.causes())+len(r.hangs) > 0
	switch nearest := r.nearest(); {
	case len(r.hangs) > 0:
		r.Summary = r.hangs[0].Summary
	case r.Slow:
		r.Summary = r.Groups[0].Summary
	case r.Total == 0:
		r.Summary = fmt.Sprintf("No request to explain in these %s.", words.Duration(r.Duration))
	case nearest == nil:
		r.Summary = fmt.Sprintf("Nothing was slow: these %s had only streams and long polls.", words.Duration(r.Duration))
	case r.asked:
		r.Summary = "Nothing was slow. " + nearest.Summary
	default:
		slowest := nearest.Slowest.Request
		r.Summary = fmt.Sprintf("Nothing was slow: of %s in %s, the slowest was %s, at %s.",
			words.Count(r.Total, "request"), words.Duration(r.Duration), label(slowest), words.Duration(slowest.Duration))
	}
	unanswered := slices.IndexFunc(r.Groups, func(g *Group) bool { return g.judged.OnPurpose() && g.judged.AllInFlight() && g.Cause.At != nil })
	if unanswered >= 0 && !r.Slow && !r.asked {
		g := r.Groups[unanswered]
		r.Summary += fmt.Sprintf(" %s has waited %s in %s, as a long poll does; if it is none, it is stuck.",
			label(g.Slowest.Request), words.Duration(g.Slowest.Request.Duration), g.Cause.At)
	}
}
