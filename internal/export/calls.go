package export

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// printablePaths is [profile.Profile.Paths], with names that are safe to show.
func printablePaths(p *profile.Profile) ([]event.Frame, []profile.Path) {
	funcs, paths := p.Paths()
	for i := range funcs {
		funcs[i].Func, funcs[i].File = words.Printable(cmp.Or(funcs[i].Func, "[unknown]")), words.Printable(funcs[i].File)
	}
	return funcs, paths
}

// renderFolded writes a line for each path. The format has no escapes and no
// comments, so a semicolon in a name is written as Go would escape it.
func renderFolded(w io.Writer, p *profile.Profile, _ Options) error {
	funcs, paths := printablePaths(p)
	out := output{w: w}
	for _, path := range paths {
		for i := range path.Funcs.Len() {
			out.buf = append(append(out.buf, strings.ReplaceAll(funcs[path.Funcs.At(i)].Func, ";", `\x3b`)...), ';')
		}
		out.buf[len(out.buf)-1] = ' '
		out.buf = append(appendInt(out.buf, path.Weight), '\n')
		if err := out.spill(); err != nil {
			return err
		}
	}
	return out.drain()
}

const defaultRows = 30

func renderTop(w io.Writer, p *profile.Profile, o Options) error {
	lines := p.Functions()
	slices.SortStableFunc(lines, func(a, b profile.Function) int {
		self, total := cmp.Compare(b.Self, a.Self), cmp.Compare(b.Total, a.Total)
		if o.Inclusive {
			return cmp.Or(total, self)
		}
		return cmp.Or(self, total)
	})

	out := output{w: w}
	out.buf = fmt.Appendf(out.buf, "%s\n%s\n", words.Printable(render.ProfileTitle(p)), render.ProfileSummary(p))
	for _, note := range render.ProfileNotes(p) {
		out.buf = fmt.Appendf(out.buf, "Note: %s\n", words.Printable(note))
	}
	if len(lines) > 0 {
		if p.Measure == event.MeasureWall {
			out.text("Note: A function's own time includes its calls into the runtime, locks and sleeps.\n")
		}
		out.buf = fmt.Appendf(out.buf, "\n%9s %7s %9s %7s  %s\n", "self", "self%", "total", "total%", "function")
	}
	percent := func(weight int64) float64 { return 100 * float64(weight) / float64(p.Total) }
	for i, l := range lines {
		if i == cmp.Or(o.Rows, defaultRows) {
			out.buf = fmt.Appendf(out.buf, "(%d more functions)\n", len(lines)-i)
			break
		}
		out.buf = fmt.Appendf(out.buf, "%9s %6.2f%% %9s %6.2f%%  %s\n",
			p.Amount(l.Self), percent(l.Self), p.Amount(l.Total), percent(l.Total), words.Printable(cmp.Or(l.Func, "[unknown]")))
		if err := out.spill(); err != nil {
			return err
		}
	}
	return out.drain()
}

// list writes a JSON array of n items, which item appends to the buffer.
func (o *output) list(n int, item func(i int)) {
	o.text("[")
	for i := 0; i < n && o.spill() == nil; i++ {
		if i > 0 {
			o.text(",")
		}
		item(i)
	}
	o.text("]")
}

func (o *output) text(s string) *output {
	o.buf = append(o.buf, s...)
	return o
}

func (o *output) string(s string) *output {
	o.buf = appendString(o.buf, s)
	return o
}

func (o *output) int(v int64) *output {
	o.buf = appendInt(o.buf, v)
	return o
}

func (o *output) stringList(list []string) {
	o.list(len(list), func(i int) { o.string(list[i]) })
}

// renderSpeedscope writes one sampled profile, in which each path is a sample.
func renderSpeedscope(w io.Writer, p *profile.Profile, _ Options) error {
	funcs, paths := printablePaths(p)
	unit := p.Measure.Unit
	if unit != event.MeasureCPU.Unit && unit != event.MeasureAlloc.Unit {
		unit = "none"
	}
	out := &output{w: w}
	out.text(`{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"diagpipe","name":`).string(words.Printable(render.ProfileTitle(p)))
	out.text(`,"activeProfileIndex":0,"shared":{"frames":`).list(len(funcs), func(i int) {
		out.text(`{"name":`).string(funcs[i].Func)
		if funcs[i].File != "" {
			out.text(`,"file":`).string(funcs[i].File).text(`,"line":`).int(int64(funcs[i].Line))
		}
		out.text("}")
	})
	// The name is the only text that speedscope shows, so the notes go there.
	name := words.Printable(strings.Join(append([]string{render.ProfileTitle(p) + "."}, render.ProfileNotes(p)...), " "))
	out.text(`},"profiles":[{"type":"sampled","name":`).string(name).text(`,"unit":`).string(unit)
	out.text(`,"startValue":0,"endValue":`).int(p.Total).text(`,"samples":`).list(len(paths), func(i int) {
		list := paths[i].Funcs
		out.list(list.Len(), func(j int) { out.int(int64(list.At(j))) })
	})
	out.text(`,"weights":`).list(len(paths), func(i int) { out.int(paths[i].Weight) })
	return out.text("}]}\n").drain()
}
