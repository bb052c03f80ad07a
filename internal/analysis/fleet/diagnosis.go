package fleet

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/diagnose"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// Diagnosis is what is wrong on several hosts. It has the keys of one host's report.
type Diagnosis struct {
	Summary  string     `json:"summary"`
	Findings []*Finding `json:"findings"`
	// Checked lists the kinds that could be judged on every host that answered.
	Checked []string    `json:"checked"`
	Unknown []Unknown   `json:"unknown"`
	Notes   []string    `json:"notes"`
	Hosts   []Diagnosed `json:"hosts"`
}

// Diagnosed is one host's own report, which is nil if it gave none.
type Diagnosed struct {
	Host
	Report *diagnose.Report `json:"report,omitempty"`
}

// Finding is one fault on one or more hosts, with the figures of the first, where it is worst.
type Finding struct {
	diagnose.Finding
	Hosts []string `json:"hosts"`

	position int // in its host's report, which has a cause before its effects
}

// Unknown is a kind that could not be judged on some hosts.
type Unknown struct {
	diagnose.Unknown
	Hosts []string `json:"hosts"`
}

func rank(s diagnose.Severity) int {
	return slices.Index([]diagnose.Severity{diagnose.Critical, diagnose.Warning, diagnose.Note}, s)
}

// faultOf is the same for findings that are one fault of one program: their kind, and their
// function or else their route.
func faultOf(program string, f *diagnose.Finding) string {
	place := fmt.Sprint(f.Evidence["route"])
	if f.At != nil {
		place = f.At.Func
	}
	return fmt.Sprintln(program, f.Kind, place, f.Evidence["cause"])
}

// Diagnose merges reports. At least one host must have one.
func Diagnose(all []Diagnosed) *Diagnosis {
	d := &Diagnosis{Findings: []*Finding{}, Checked: []string{}, Unknown: []Unknown{}, Hosts: all}
	var checked, notes shared
	faults := map[string]*Finding{}
	for _, h := range all {
		if h.Report == nil {
			continue
		}
		seen := map[string]int{} // one host's findings are never merged with each other
		for i, f := range h.Report.Findings {
			fault := faultOf(h.Process.Module, f)
			seen[fault]++
			fault += fmt.Sprint(seen[fault])
			switch known := faults[fault]; {
			case known == nil:
				faults[fault] = &Finding{*f, []string{h.Name}, i}
				d.Findings = append(d.Findings, faults[fault])
			case rank(f.Severity) < rank(known.Severity):
				*known = Finding{*f, slices.Insert(known.Hosts, 0, h.Name), i}
			default:
				known.Hosts = append(known.Hosts, h.Name)
			}
		}
		for _, kind := range h.Report.Checked {
			checked.add(kind, h.Name)
		}
		for _, u := range h.Report.Unknown {
			d.addUnknown(u, h.Name)
		}
		for _, note := range h.Report.Notes {
			notes.add(note, h.Name)
		}
	}
	names := answering(d.hosts())
	for _, kind := range checked.texts {
		if len(checked.hosts[kind]) == len(names) {
			d.Checked = append(d.Checked, kind)
		}
	}
	slices.SortStableFunc(d.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(rank(a.Severity), rank(b.Severity)), cmp.Compare(a.position, b.position))
	})
	for _, f := range d.Findings {
		f.Summary = f.where(names, checked.hosts[f.Kind]) + ": " + f.Summary
	}
	d.Notes = append(append([]string{}, buildNotes(d.hosts())...), notes.sentences(names)...)
	d.summarize(len(names), len(checked.texts) > 0)
	return d
}

// where says on which hosts the fault is. One that could not be checked for it is not counted as free of it.
func (f *Finding) where(answered, checked []string) string {
	var judged, unjudged, remarks []string
	for _, name := range answered {
		if slices.Contains(checked, name) || slices.Contains(f.Hosts, name) {
			judged = append(judged, name)
		} else {
			unjudged = append(unjudged, name)
		}
	}
	if len(unjudged) > 0 {
		remarks = append(remarks, words.List(unjudged, mostNames)+" could not be checked")
	}
	if len(f.Hosts) > 1 {
		remarks = append(remarks, "the figures are those of "+f.Hosts[0])
	}
	if remarks == nil {
		return words.Where(f.Hosts, judged)
	}
	return words.Where(f.Hosts, judged) + " (" + strings.Join(remarks, "; ") + ")"
}

func (d *Diagnosis) hosts() (hosts []Host) {
	for _, h := range d.Hosts {
		hosts = append(hosts, h.Host)
	}
	return hosts
}

func (d *Diagnosis) addUnknown(u diagnose.Unknown, host string) {
	i := slices.IndexFunc(d.Unknown, func(known Unknown) bool { return known.Unknown == u })
	if i < 0 {
		i, d.Unknown = len(d.Unknown), append(d.Unknown, Unknown{Unknown: u})
	}
	d.Unknown[i].Hosts = append(d.Unknown[i].Hosts, host)
}

// hasFault reports whether any finding is more than a note.
func (d *Diagnosis) hasFault() bool {
	return len(d.Findings) > 0 && d.Findings[0].Severity != diagnose.Note
}

func (d *Diagnosis) summarize(answered int, anyChecked bool) {
	switch {
	case d.hasFault():
		d.Summary = d.Findings[0].Summary
		return
	case !anyChecked:
		d.Summary = "These recordings have nothing to diagnose by"
	case len(d.Unknown) > 0:
		d.Summary = "Nothing stands out on " + words.Count(answered, "host") + ", though some checks could not be made"
	default:
		d.Summary = "Nothing stands out on " + words.Count(answered, "host")
	}
	if silent := len(d.Hosts) - answered; silent > 0 {
		d.Summary += fmt.Sprintf("; %d gave no answer", silent)
	}
	d.Summary += "."
}

// WriteText writes each finding once, then the hosts, and what was and was not checked.
func (d *Diagnosis) WriteText(w io.Writer) error {
	var p page
	if !d.hasFault() {
		p.line("%s", d.Summary)
		p.line("")
	}
	for _, f := range d.Findings {
		p.line("[%s] %s: %s", f.Severity, f.Kind, f.Summary)
		p.line("  %s", f.Advice)
		if f.Command != "" {
			p.line("  $ %s", f.Command)
		}
		for _, detail := range f.Details {
			p.line("%s", strings.TrimRight("  "+detail, " "))
		}
		p.line("")
	}
	p.failures(d.hosts())
	for _, h := range d.Hosts {
		if h.Report != nil {
			p.line("%s is %s, for %s: %s.", h.Name, words.Process(h.Process), words.Duration(h.Report.Duration), words.Count(len(h.Report.Findings), "finding"))
		}
	}
	if len(d.Checked) > 0 {
		p.line("Checked on each: %s.", strings.Join(d.Checked, ", "))
	}
	var reasons shared // with kinds in the place of hosts
	for _, u := range d.Unknown {
		where := words.Where(u.Hosts, answering(d.hosts()))
		reasons.add(fmt.Sprintf("(%s): %s", strings.ToLower(where[:1])+where[1:], u.Reason), u.Kind)
	}
	for _, reason := range reasons.texts {
		p.line("Cannot tell %s %s", strings.Join(reasons.hosts[reason], ", "), reason)
	}
	for _, note := range d.Notes {
		p.line("%s", note)
	}
	_, err := io.WriteString(w, p.String())
	return err
}
