package fleet

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// Profiled is one host's profile, which is nil if it gave none.
type Profiled struct {
	Host
	Profile *profile.Profile
}

// Profiles is the profiles of several hosts, as one table.
type Profiles struct {
	Hosts []Profiled // at least one has a profile
	// Rows is the length of the table: 0 is the default, and below 0 is all.
	Rows int
	// Inclusive sorts it by weight with callees.
	Inclusive bool
}

const defaultRows = 30

// WriteText writes the hosts that differ, each host's total, and the functions of them all.
func (ps Profiles) WriteText(w io.Writer) error {
	var hosts []Host
	var given []Profiled
	var notes shared
	for _, h := range ps.Hosts {
		if hosts = append(hosts, h.Host); h.Profile == nil {
			continue
		}
		if given = append(given, h); h.Profile.Measure != given[0].Profile.Measure {
			return fault.Invalid.Errorf("%s gives a profile of %s and %s one of %s, which do not add up; choose one with --mode",
				given[0].Name, given[0].Profile.Measure.Name, h.Name, h.Profile.Measure.Name)
		}
		for _, note := range h.Profile.Notes {
			notes.add(note, h.Name)
		}
	}
	var p page
	for _, sentence := range outliers(given) {
		p.line("%s", sentence)
	}
	p.failures(hosts)
	p.line("")
	for _, h := range given {
		p.line("%s: %s: %s", h.Name, h.Profile.Title(), h.Profile.Summary())
	}
	for _, note := range append(buildNotes(hosts), notes.sentences(answering(hosts))...) {
		p.line("Note: %s", note)
	}
	ps.table(&p, given)
	_, err := io.WriteString(w, p.String())
	return err
}

// outliers names each host where one site weighs at least twice what it does on the others,
// and a tenth of the host's whole.
func outliers(hosts []Profiled) (sentences []string) {
	if len(hosts) < 2 {
		return []string{"Only " + hosts[0].Name + " answered, so no hosts are compared."}
	}
	per := ""
	scaled := make([]diff.Scaled, len(hosts))
	for i, h := range hosts {
		scaled[i] = diff.Scaled{Sites: diff.SitesOf(h.Profile), Per: 1}
		if info := h.Profile.Info; !h.Profile.Measure.IsLevel() {
			scaled[i].Per, per = time.Duration(max(info.End-info.Start, 1)).Seconds(), " a second"
		}
	}
	for i, h := range hosts {
		total, sites := diff.CompareSites(diff.Pool(slices.Delete(slices.Clone(scaled), i, i+1)), scaled[i])
		if j := slices.IndexFunc(sites, func(s diff.SiteChange) bool {
			return s.Significant && s.After >= 2*s.Before && s.After >= total.After/10
		}); j >= 0 {
			sentences = append(sentences, fmt.Sprintf("%s differs: it has %s%s in %s, against %s elsewhere.",
				h.Name, h.Profile.Amount(int64(sites[j].After)), per, sites[j].Where(), h.Profile.Amount(int64(sites[j].Before))))
		}
	}
	if sentences == nil {
		return []string{fmt.Sprintf("None of the %d hosts stands out from the others.", len(hosts))}
	}
	return sentences
}

func (ps Profiles) table(p *page, hosts []Profiled) {
	var total int64
	sums := map[string]profile.Function{}
	for _, h := range hosts {
		total += h.Profile.Total
		for _, f := range h.Profile.Functions() {
			sums[f.Func] = profile.Function{Frame: f.Frame, Self: sums[f.Func].Self + f.Self, Total: sums[f.Func].Total + f.Total}
		}
	}
	lines := slices.SortedFunc(maps.Values(sums), func(a, b profile.Function) int {
		first, second := cmp.Compare(b.Self, a.Self), cmp.Compare(b.Total, a.Total)
		if ps.Inclusive {
			first, second = second, first
		}
		return cmp.Or(first, second, strings.Compare(a.Func, b.Func))
	})
	amount := func(weight int64) string {
		return fmt.Sprintf("%9s %6.2f%%", hosts[0].Profile.Amount(weight), 100*float64(weight)/float64(total))
	}
	for i, l := range lines {
		if i == 0 {
			p.line("")
			p.line("%9s %7s %9s %7s  function, on %s together", "self", "self%", "total", "total%", words.Count(len(hosts), "host"))
		}
		if i == cmp.Or(ps.Rows, defaultRows) {
			p.line("(%d more functions)", len(lines)-i)
			break
		}
		p.line("%s %s  %s", amount(l.Self), amount(l.Total), cmp.Or(l.Func, "[unknown]"))
	}
}
