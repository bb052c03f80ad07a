package diaghttp

import (
	"crypto/sha256"
	"fmt"
	"html"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/web"
)

const pageFile = "index.html"

// pagePolicy allows no inline code, no other origin and no framing, so that text from
// an event could do nothing even if it reached the page as markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; font-src 'self'; " +
	"connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func dashboardRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/", summary: "The dashboard.",
		produces: []string{fileType(pageFile)}, quick: true, anyParams: true,
		handle: func(c *call) error {
			if c.redirectToSlash() {
				return nil
			}
			page, _ := dashboardFile(pageFile)
			return c.sendFile(pageFile, page)
		},
	}}
}

func isPage(path string) bool { return path == "/" || path == "/"+pageFile }

// browserWantsPage reports whether a person is opening the dashboard, and not a script.
func (c *call) browserWantsPage() bool {
	return isPage(c.path) && strings.Contains(c.r.Header.Get("Accept"), "text/html")
}

// refusalPage needs no other file, since the guard would refuse those too.
const refusalPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>diagpipe</title>
<style>body { max-width: 34em; margin: 20vh auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif }</style>
<h1>%s</h1>
<p>%s</p>
<p><a href="">Try again</a></p>
`

func (c *call) sendRefusalPage(status int, cause error) {
	title, text := "The dashboard cannot open", cause.Error()
	if status == http.StatusUnauthorized {
		title = "The token is missing or wrong"
		text = "Log in with any user name, and the program's token as the password. That is the one that it printed, the value of DIAG_TOKEN, or what it gave to diag.WithToken."
	}
	c.w.Header().Set("Content-Type", fileType(pageFile))
	c.w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	_ = c.send(status, fmt.Appendf(nil, refusalPage, title, html.EscapeString(text)))
}

func dashboardFile(name string) ([]byte, bool) {
	content, err := fs.ReadFile(web.Files(pipe.Key{}), strings.TrimPrefix(name, "/"))
	return content, err == nil
}

func (c *call) sendFile(name string, content []byte) error {
	sum := sha256.Sum256(content)
	tag := fmt.Sprintf(`"%x"`, sum[:8])
	h := c.w.Header()
	h.Set("Content-Security-Policy", pagePolicy)
	// A browser may keep the file, but must pass the guard again to use it.
	h.Set("Cache-Control", "private, no-cache")
	h.Set("ETag", tag)
	if strings.Contains(c.r.Header.Get("If-None-Match"), tag) {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	h.Set("Content-Type", fileType(name))
	return c.send(http.StatusOK, content)
}

// fileType does not ask package mime, whose answer depends on the machine: some
// Windows registries call scripts plain text, and then no module loads.
func fileType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js", ".mjs":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	case ".png":
		return "image/png"
	case ".json":
		return jsonType
	}
	return "application/octet-stream"
}
