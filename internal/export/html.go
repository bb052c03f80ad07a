package export

import (
	"bytes"
	_ "embed"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/web"
)

var (
	//go:embed flamegraph.html
	flamePage string
	//go:embed flamegraph.js
	flameScript string
)

// The dashboard's files that make up its flame graph. The modules become one script,
// so each comes after those that it imports, and no two may declare the same name.
var (
	flameStyles  = []string{"css/base.css", "css/widgets.css"}
	flameModules = []string{
		"js/model/format.js", "js/model/calltree.js", "js/model/flamedata.js",
		"js/ui/dom.js", "js/ui/canvas.js", "js/ui/theme.js", "js/ui/flamegraph.js",
	}
)

// renderHTML writes a page that has the dashboard's flame graph and the profile inside
// it. The profile is JSON, and the script puts its names on the page only as text.
func renderHTML(w io.Writer, p *profile.Profile, o Options) error {
	style, err := joinDashboardFiles(flameStyles)
	if err != nil {
		return err
	}
	modules, err := joinDashboardFiles(flameModules)
	if err != nil {
		return err
	}
	script := regexp.MustCompile(`(?m)^import [^;]*;\n`).ReplaceAllString(modules+flameScript, "")
	head, tail, _ := strings.Cut(flamePage, "/*profile*/")
	if _, err := io.WriteString(w, strings.Replace(head, "/*style*/", style, 1)); err != nil {
		return err
	}
	if err := renderFlame(scriptData{w}, p, o); err != nil {
		return err
	}
	_, err = io.WriteString(w, strings.Replace(tail, "/*script*/", script, 1))
	return err
}

func joinDashboardFiles(names []string) (string, error) {
	var all strings.Builder
	for _, name := range names {
		content, err := fs.ReadFile(web.Files(pipe.Key{}), name)
		if err != nil {
			return "", err
		}
		all.Write(content)
	}
	return all.String(), nil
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
