package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/words"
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
	var names hostNames
	var given []Profiled
	var notes [][]string
	for _, h := range ps.Hosts {
		if h.Profile == nil {
			continue
		}
		hosts, names, given, notes = append(hosts, h.Host), append(names, h.Name), append(given, h), append(notes, ProfileNotes(h.Profile))
		if h.Profile.Measure != given[0].Profile.Measure {
			return fault.Invalid.Errorf("%s gives a profile of %s and %s one of %s, which do not add up; choose one with --mode",
				given[0].Name, given[0].Profile.Measure.Name, h.Name, h.Profile.Measure.Name)
		}
	}
	var p page
	p.lines(outliers(given))
	for _, h := range ps.Hosts {
		p.failure(h.Host)
	}
	p.line("")
	for _, h := range given {
		p.line("%s: %s: %s", h.Name, ProfileTitle(h.Profile), ProfileSummary(h.Profile))
	}
	for _, note := range append(buildNotes(hosts), names.notes(notes, where)...) {
		p.line("Note: %s", note)
	}
	ps.table(&p, given)
	return p.flush(w)
}

// outliers names each host that has much more than the others in one function.
func outliers(hosts []Profiled) (sentences []string) {
	if len(hosts) < 2 {
		return []string{"Only " + hosts[0].Name + " answered, so no hosts are compared."}
	}
	var profiles []*profile.Profile
	for _, h := range hosts {
		profiles = append(profiles, h.Profile)
	}
	for i, site := range diff.Outliers(profiles) {
		if h := hosts[i]; site != nil {
			sentences = append(sentences, fmt.Sprintf("%s differs: it has %s%s in %s, against %s elsewhere.", h.Name, h.Profile.Amount(int64(site.After)),
				when(!h.Profile.Measure.IsLevel(), " a second"), siteName(*site), h.Profile.Amount(int64(site.Before))))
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
