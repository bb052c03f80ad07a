package export

import (
	"io"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// renderFlame writes the JSON that a flame graph is drawn from, in the dashboard and in
// the html format.
func renderFlame(w io.Writer, p *profile.Profile, _ Options) error {
	funcs, paths := printablePaths(p)
	out := &output{w: w}
	out.text(`{"title":`).string(words.Printable(render.ProfileTitle(p))).text(`,"summary":`).string(render.ProfileSummary(p))
	out.text(`,"mode":`).string(p.Measure.Name).text(`,"unit":`).string(p.Measure.Unit)
	out.text(`,"total":`).int(p.Total).text(`,"count":`).int(p.Count).text(`,"idle":`).int(p.Idle).text(`,"notes":`).stringList(render.ProfileNotes(p))
	out.text(`,"sampledNs":`).int(p.Info.End - p.Info.Start - int64(p.Info.Unsampled)).text(`,"routeless":`).text(strconv.FormatBool(p.Omitted.Routeless))
	out.text(`,"longestSampleNs":`).int(p.Longest)
	out.text(`,"funcs":`).list(len(funcs), func(i int) { out.string(funcs[i].Func) })
	out.text(`,"files":`).list(len(funcs), func(i int) { out.string(funcs[i].File) })
	program := frames.For(p.Info.Process)
	out.text(`,"user":`).list(len(funcs), func(i int) { out.text(strconv.FormatBool(program.Owner(funcs[i]) == frames.User)) })
	out.text(`,"waits":`).list(len(funcs), func(i int) { out.text(strconv.FormatBool(frames.IsMeansOfWaiting(funcs[i].Func))) })
	// A line is its function, its number and its weight.
	lines := p.Lines()
	out.text(`,"lines":`).list(len(lines), func(i int) {
		out.text("[").int(int64(lines[i].Func)).text(",").int(int64(lines[i].Line)).text(",").int(lines[i].Weight).text("]")
	})
	// A path is its weight, how many functions it shares with the one before, and the rest.
	var last profile.IndexList
	out.text(`,"paths":`).list(len(paths), func(i int) {
		list, shared := paths[i].Funcs, 0
		for shared < min(list.Len(), last.Len()) && list.At(shared) == last.At(shared) {
			shared++
		}
		out.text("[").int(paths[i].Weight).text(",").int(int64(shared))
		for j := shared; j < list.Len(); j++ {
			out.text(",").int(int64(list.At(j)))
		}
		out.text("]")
		last = list
	})
	return out.text("}\n").drain()
}
