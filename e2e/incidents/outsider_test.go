//go:build unix

package incidents

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A module of another name can import nothing under internal/.
func TestAnOutsidersOwnRequestsAreExplained(t *testing.T) {
	dir := t.TempDir()
	root, rootErr := filepath.Abs("../..")
	sums, sumsErr := os.ReadFile("../../go.sum")
	module := fmt.Appendf(nil, "module example.com/outsider\n\ngo 1.26.0\n\nreplace github.com/diagpipe/diagpipe => %q\n", root)
	if err := errors.Join(rootErr, sumsErr, os.CopyFS(dir, os.DirFS("testdata/outsider")),
		os.WriteFile(dir+"/go.mod", module, 0o600), os.WriteFile(dir+"/go.sum", sums, 0o600)); err != nil {
		t.Fatal(err)
	}
	d := start(t, build(t, dir, "-mod=mod"))[0] + "/debug/diag"

	var session struct{ ID string }
	if err := json.Unmarshal([]byte(ask(t, "POST", d+"/sessions?providers=@request,@call,go.runtime")), &session); err != nil {
		t.Fatal(err)
	}
	wantFirstParagraph(t, ask(t, "GET", d+"/explain?seconds=3"), `payments\.settled`, `main\.post \(main\.go:\d+\)`, `mutex`, `main\.flush`)

	recorded := d + "/sessions/" + session.ID
	if list := ask(t, "GET", recorded+"/requests?activities=true"); missing(list, `"name": ?"payments\.settled"`, `FLUSH`) != nil {
		t.Errorf("/requests gives %.1000s", list)
	}
	counters := ask(t, "GET", d+"/trace?providers=go.runtime&format=ndjson&duration=2s")
	if absent := missing(counters, `"requests":[1-9]`, `"latencyP99":[1-9]`); absent != nil {
		t.Errorf("the counters lack %q:\n%.3000s", absent, counters)
	}
}
