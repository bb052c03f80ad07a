// Package web holds the dashboard: plain ES modules and style sheets, served as
// they are written. The page uses only the public HTTP API.
//
// Under static/js, api talks to the server, model holds the logic that needs no
// DOM, ui the widgets, and views one module for each page. The unit tests are in
// test, and the browser tests in the repository's e2e folder.
package web

import (
	"embed"
	"io/fs"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

//go:embed static
var embedded embed.FS

// Files returns the dashboard, with index.html at the root.
func Files(pipe.Key) fs.FS {
	files, _ := fs.Sub(embedded, "static") // fails only for a malformed name
	return files
}
