package export

import (
	"bytes"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"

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
func renderHTML(w io.Writer, p *profile.Profile, o Options) error {
	head, rest, _ := strings.Cut(flamePage, "/*profile*/")
	if _, err := io.WriteString(w, head); err != nil {
		return err
	}
	if err := renderFlame(scriptData{w}, p, o); err != nil {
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
