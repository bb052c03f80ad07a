package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Host is one of several processes that were asked. What they have in common is said once,
// and one that differs from the rest is named.
type Host struct {
	// Name is how the user named it, and is unique among the hosts.
	Name    string        `json:"name"`
	Process event.Process `json:"process,omitzero"`
	// Error says why it gave no answer.
	Error string `json:"error,omitempty"`
}

// Diagnosed is one host's own diagnosis, which is nil if it gave none.
type Diagnosed struct {
	Host
	Report *Diagnosis `json:"report,omitempty"`
}

// FleetDiagnosis is what is wrong on several hosts. It has the keys of one host's.
type FleetDiagnosis struct {
	Summary  string          `json:"summary"`
	Findings []*FleetFinding `json:"findings"`
	// Checked lists the kinds that could be judged on every host that answered.
	Checked []string       `json:"checked"`
	Unknown []FleetUnknown `json:"unknown"`
	Notes   []string       `json:"notes"`
	Hosts   []Diagnosed    `json:"hosts"`

	names hostNames // of those that answered
	// ofDumps says that all are dumps, which need not be of one program.
	ofDumps bool
}

// FleetFinding is one fault on one or more hosts, with the figures of the first, where it is worst.
type FleetFinding struct {
	Finding
	Hosts []string `json:"hosts"`

	position int // in its host's diagnosis, which has a cause before its effects
}

// FleetUnknown is a kind that could not be judged on some hosts.
type FleetUnknown struct {
	Unknown
	Hosts []string `json:"hosts"`
}

// mostNames is how many hosts a sentence names.
const mostNames = 4

type hostNames []string

func (all hostNames) at(places []int) (some []string) {
	for _, i := range places {
		some = append(some, all[i])
	}
	return some
}

// same merges what several hosts give to the letter.
func same[T comparable](byHost [][]T) []*rules.Shared[T] {
	return rules.Merge(byHost, func(_ int, item T) string { return fmt.Sprintf("%#v", item) }, nil)
}

// notes gives each host's notes once, and says where unless it is everywhere.
func (all hostNames) notes(byHost [][]string, where func(some, all []string) string) (list []string) {
	for _, note := range same(byHost) {
		list = append(list, when(len(note.Hosts) < len(all), where(all.at(note.Hosts), all)+": ")+note.Items[0])
	}
	return list
}

// where says on which of all the hosts something is so, as the start of a sentence. It names
// those that differ: the fewer.
func where(some, all []string) string {
	rest := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
	switch {
	case len(all) == 1:
		return "On " + all[0]
	case len(rest) == 0:
		return fmt.Sprintf("On all %d hosts", len(all))
	case len(rest) < len(some):
		return fmt.Sprintf("On %d of %d hosts, all but %s", len(some), len(all), words.List(rest, mostNames))
	}
	return fmt.Sprintf("Only on %s, %d of %d hosts", words.List(some, mostNames), len(some), len(all))
}

// place is [where], but for dumps it only names them.
func (d *FleetDiagnosis) place(some, all []string) string {
	if d.ofDumps {
		return "In " + words.List(some, mostNames)
	}
	return where(some, all)
}

// buildNotes tells of each program that the hosts run in more than one build.
func buildNotes(hosts []Host) []string {
	var names hostNames
	var programs [][]string
	for _, h := range hosts {
		names, programs = append(names, h.Name), append(programs, []string{h.Process.Name})
	}
	notes := []string{}
	for _, program := range same(programs) {
		builds := make([][]string, len(hosts))
		for _, i := range program.Hosts {
			p := hosts[i].Process
			builds[i] = []string{strings.TrimSpace(cmp.Or(p.Revision, p.Version) + " " + p.GoVersion)}
		}
		var parts []string
		for _, build := range same(builds) {
			parts = append(parts, build.Items[0]+" on "+words.List(names.at(build.Hosts), mostNames))
		}
		if len(parts) > 1 {
			notes = append(notes, fmt.Sprintf("The builds of %s differ: %s.", program.Items[0], strings.Join(parts, "; ")))
		}
	}
	return notes
}

// NewFleetDiagnosis merges diagnoses. At least one host must have one.
func NewFleetDiagnosis(all []Diagnosed) *FleetDiagnosis {
	d := &FleetDiagnosis{Findings: []*FleetFinding{}, Checked: []string{}, Unknown: []FleetUnknown{}, Hosts: all}
	d.ofDumps = !slices.ContainsFunc(all, func(h Diagnosed) bool { return h.Report != nil && !h.Report.isDump })
	var hosts []Host
	var findings [][]*Finding
	var checked, notes [][]string
	var unknown [][]Unknown
	for _, h := range all {
		if r := h.Report; r != nil {
			d.names, hosts, findings = append(d.names, h.Name), append(hosts, h.Host), append(findings, r.Findings)
			checked, notes, unknown = append(checked, r.Checked), append(notes, r.Notes), append(unknown, r.Unknown)
		}
	}
	key := func(host int, f *Finding) string {
		return when(f.Key != "", hosts[host].Process.Module+" "+f.Kind+" "+f.Key)
	}
	for _, shared := range rules.Merge(findings, key, func(a, b *Finding) bool { return a.Severity.Rank() > b.Severity.Rank() }) {
		f := &FleetFinding{*shared.Items[0], d.names.at(shared.Hosts), slices.Index(findings[shared.Hosts[0]], shared.Items[0])}
		f.Summary, d.Findings = d.where(f, checked)+": "+f.Summary, append(d.Findings, f)
	}
	slices.SortStableFunc(d.Findings, func(a, b *FleetFinding) int {
		return cmp.Or(cmp.Compare(b.Severity.Rank(), a.Severity.Rank()), cmp.Compare(a.position, b.position))
	})
	for _, kind := range same(checked) {
		if len(kind.Hosts) == len(hosts) {
			d.Checked = append(d.Checked, kind.Items[0])
		}
	}
	for _, u := range same(unknown) {
		d.Unknown = append(d.Unknown, FleetUnknown{u.Items[0], d.names.at(u.Hosts)})
	}
	d.Notes, d.Summary = append(buildNotes(hosts), d.names.notes(notes, d.place)...), d.summary(len(same(checked)) > 0)
	return d
}

// where says on which hosts a fault is. One that could not be checked for it is not counted as free of it.
func (d *FleetDiagnosis) where(f *FleetFinding, checked [][]string) string {
	var judged, unjudged, remarks []string
	for i, name := range d.names {
		if slices.Contains(checked[i], f.Kind) || slices.Contains(f.Hosts, name) {
			judged = append(judged, name)
		} else {
			unjudged = append(unjudged, name)
		}
	}
	if len(unjudged) > 0 && !d.ofDumps {
		remarks = append(remarks, words.List(unjudged, mostNames)+" could not be checked")
	}
	if len(f.Hosts) > 1 {
		remarks = append(remarks, "the figures are those of "+f.Hosts[0])
	}
	return d.place(f.Hosts, judged) + when(remarks != nil, " ("+strings.Join(remarks, "; ")+")")
}

func (d *FleetDiagnosis) findings() (all []*Finding) {
	for _, f := range d.Findings {
		all = append(all, &f.Finding)
	}
	return all
}

func (d *FleetDiagnosis) summary(anyChecked bool) string {
	silent := len(d.Hosts) - len(d.names)
	end := when(silent > 0, fmt.Sprintf("; %d gave no answer", silent)) + "."
	switch {
	case hasFault(d.findings()):
		return d.Findings[0].Summary
	case d.ofDumps:
		return "Nothing in these dumps is known to be stuck" + end
	case !anyChecked:
		return "These recordings have nothing to diagnose by" + end
	}
	return "Nothing stands out on " + words.Count(len(d.names), "host") + when(len(d.Unknown) > 0, ", though some checks could not be made") + end
}

// WriteText writes each finding once, then the hosts, and what was and was not checked.
func (d *FleetDiagnosis) WriteText(w io.Writer) error {
	var p page
	p.findings(d.Summary, d.findings())
	for _, h := range d.Hosts {
		p.failure(h.Host)
	}
	for _, h := range d.Hosts {
		if h.Report != nil && h.Report.isDump {
			p.line("%s: %s.", h.Name, words.Count(len(h.Report.Findings), "finding"))
		} else if h.Report != nil {
			p.line("%s is %s, for %s: %s.", h.Name, words.Process(h.Process), words.Duration(h.Report.Duration), words.Count(len(h.Report.Findings), "finding"))
		}
	}
	if len(d.Checked) > 0 {
		p.line("Checked on each: %s.", strings.Join(d.Checked, ", "))
	}
	var unknown []Unknown
	for _, u := range d.Unknown {
		on := d.place(u.Hosts, d.names)
		unknown = append(unknown, Unknown{u.Kind, fmt.Sprintf("(%s): %s", strings.ToLower(on[:1])+on[1:], u.Reason)})
	}
	p.unknown(unknown, " ")
	p.lines(d.Notes)
	return p.flush(w)
}

func (p *page) failure(h Host) {
	if h.Error != "" {
		p.line("No answer from %s: %s", h.Name, h.Error)
	}
}
