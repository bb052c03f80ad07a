package export

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// callPath is a stack of functions, root first, whatever the lines and labels.
type callPath struct {
	funcs  frameList
	weight int64
}

// callPaths returns the profile's functions and the paths through them, both
// sorted by name. A function has the file and line where it was first seen.
func (p *profile) callPaths() (funcs []event.Frame, paths []callPath) {
	funcs = slices.Clone(p.frames)
	byName := func(a, b event.Frame) int { return strings.Compare(a.Func, b.Func) }
	slices.SortStableFunc(funcs, byName)
	funcs = slices.CompactFunc(funcs, func(a, b event.Frame) bool { return a.Func == b.Func })
	funcOf := make([]int, len(p.frames))
	for i, f := range p.frames {
		funcOf[i], _ = slices.BinarySearchFunc(funcs, f, byName)
	}
	for i := range funcs {
		funcs[i].Func, funcs[i].File = Printable(cmp.Or(funcs[i].Func, "[unknown]")), Printable(funcs[i].File)
	}

	weights := map[frameList]int64{}
	var key []byte
	for _, r := range p.rows {
		stack := p.stacks[r.stack]
		key = key[:0]
		for i := stack.len() - 1; i >= 0; i-- {
			key = binary.BigEndian.AppendUint32(key, uint32(funcOf[stack.at(i)]))
		}
		weights[frameList(key)] += r.weight
	}
	for list, weight := range weights {
		paths = append(paths, callPath{list, weight})
	}
	slices.SortFunc(paths, func(a, b callPath) int { return cmp.Compare(a.funcs, b.funcs) })
	return funcs, paths
}

// renderFolded writes a line for each path. The format has no escapes and no
// comments, so a semicolon in a name is written as Go would escape it.
func renderFolded(w io.Writer, p *profile, _ Options) error {
	funcs, paths := p.callPaths()
	out := output{w: w}
	for _, path := range paths {
		for i := range path.funcs.len() {
			out.buf = append(append(out.buf, strings.ReplaceAll(funcs[path.funcs.at(i)].Func, ";", `\x3b`)...), ';')
		}
		out.buf[len(out.buf)-1] = ' '
		out.buf = append(appendInt(out.buf, path.weight), '\n')
		if err := out.spill(); err != nil {
			return err
		}
	}
	return out.drain()
}

const defaultRows = 30

// isPlumbing reports whether a function is only the means of waiting. Every wait
// ends in runtime.gopark, so a table of wall time charges their caller instead.
func isPlumbing(name string) bool {
	for _, prefix := range []string{"runtime.", "internal/", "sync.", "syscall.", "time.Sleep"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func renderTop(w io.Writer, p *profile, o Options) error {
	type line struct {
		name        string
		self, total int64
		lastPath    int // counts a recursive function once in each path
	}
	funcs, paths := p.callPaths()
	lines := make([]line, len(funcs))
	for n, path := range paths {
		for i := range path.funcs.len() {
			f := path.funcs.at(i)
			if l := &lines[f]; l.lastPath != n+1 {
				l.name, l.lastPath = funcs[f].Func, n+1
				l.total += path.weight
			}
		}
		leaf := path.funcs.len() - 1
		for p.mode == modeWall && leaf > 0 && isPlumbing(funcs[path.funcs.at(leaf)].Func) {
			leaf--
		}
		lines[path.funcs.at(leaf)].self += path.weight
	}
	lines = slices.DeleteFunc(lines, func(l line) bool { return l.total == 0 })
	slices.SortStableFunc(lines, func(a, b line) int {
		self, total := cmp.Compare(b.self, a.self), cmp.Compare(b.total, a.total)
		if o.Inclusive {
			return cmp.Or(total, self)
		}
		return cmp.Or(self, total)
	})

	out := output{w: w}
	out.buf = fmt.Appendf(out.buf, "%s\n%s\n", p.title(), p.summary())
	for _, note := range p.notes {
		out.buf = fmt.Appendf(out.buf, "Note: %s\n", Printable(note))
	}
	if len(lines) > 0 {
		if p.mode == modeWall {
			out.text("Note: A function's own time includes its calls into the runtime, locks and sleeps.\n")
		}
		out.buf = fmt.Appendf(out.buf, "\n%9s %7s %9s %7s  %s\n", "self", "self%", "total", "total%", "function")
	}
	percent := func(weight int64) float64 { return 100 * float64(weight) / float64(p.total) }
	for i, l := range lines {
		if i == cmp.Or(o.Rows, defaultRows) {
			out.buf = fmt.Appendf(out.buf, "(%d more functions)\n", len(lines)-i)
			break
		}
		out.buf = fmt.Appendf(out.buf, "%9s %6.2f%% %9s %6.2f%%  %s\n",
			p.amount(l.self), percent(l.self), p.amount(l.total), percent(l.total), l.name)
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
func renderSpeedscope(w io.Writer, p *profile, _ Options) error {
	funcs, paths := p.callPaths()
	unit := "nanoseconds"
	if p.mode == modeEvents {
		unit = "none"
	}
	out := &output{w: w}
	out.text(`{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"diagpipe","name":`).string(p.title())
	out.text(`,"activeProfileIndex":0,"shared":{"frames":`).list(len(funcs), func(i int) {
		out.text(`{"name":`).string(funcs[i].Func)
		if funcs[i].File != "" {
			out.text(`,"file":`).string(funcs[i].File).text(`,"line":`).int(int64(funcs[i].Line))
		}
		out.text("}")
	})
	// The name is the only text that speedscope shows, so the notes go there.
	name := Printable(strings.Join(append([]string{p.title() + "."}, p.notes...), " "))
	out.text(`},"profiles":[{"type":"sampled","name":`).string(name).text(`,"unit":`).string(unit)
	out.text(`,"startValue":0,"endValue":`).int(p.total).text(`,"samples":`).list(len(paths), func(i int) {
		list := paths[i].funcs
		out.list(list.len(), func(j int) { out.int(int64(list.at(j))) })
	})
	out.text(`,"weights":`).list(len(paths), func(i int) { out.int(paths[i].weight) })
	return out.text("}]}\n").drain()
}
