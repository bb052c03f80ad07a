package export

import (
	"bytes"
	_ "embed"
	"io"
	"strings"
)

var (
	//go:embed flamegraph.html
	flamePage string
	//go:embed flamegraph.js
	flameScript string
)

// renderHTML writes the page with its script and the profile inside it. The
// profile is JSON, and the script puts its names on the page only as text.
func renderHTML(w io.Writer, p *profile, _ Options) error {
	head, rest, _ := strings.Cut(flamePage, "/*profile*/")
	if _, err := io.WriteString(w, head); err != nil {
		return err
	}
	funcs, paths := p.callPaths()
	out := &output{w: scriptData{w}}
	out.text(`{"title":`).string(p.title()).text(`,"summary":`).string(p.summary())
	out.text(`,"mode":`).string(modes[p.mode].name).text(`,"notes":`).stringList(p.notes)
	out.text(`,"funcs":`).list(len(funcs), func(i int) { out.string(funcs[i].Func) })
	out.text(`,"files":`).list(len(funcs), func(i int) { out.string(funcs[i].File) })
	// A path is its weight, how many functions it shares with the one before, and the rest.
	var last frameList
	out.text(`,"paths":`).list(len(paths), func(i int) {
		list, shared := paths[i].funcs, 0
		for shared < min(list.len(), last.len()) && list.at(shared) == last.at(shared) {
			shared++
		}
		out.text("[").int(paths[i].weight).text(",").int(int64(shared))
		for j := shared; j < list.len(); j++ {
			out.text(",").int(int64(list.at(j)))
		}
		out.text("]")
		last = list
	})
	if err := out.text("}").drain(); err != nil {
		return err
	}
	_, err := io.WriteString(w, strings.Replace(rest, "/*script*/", flameScript, 1))
	return err
}

// scriptData writes JSON that cannot end the script element around it. In JSON
// a "<" can only be inside a string, where the escape means the same.
type scriptData struct{ w io.Writer }

func (s scriptData) Write(p []byte) (int, error) {
	if _, err := s.w.Write(bytes.ReplaceAll(p, []byte("<"), appendEscape(nil, '<'))); err != nil {
		return 0, err
	}
	return len(p), nil
}
