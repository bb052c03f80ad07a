// Package layout holds the tests of how the module's packages fit together.
package layout

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/diagpipe/diagpipe/"

// stages lists the folders in the order that data passes through them. A package may import
// its own stage and earlier ones. It belongs to the folder, directly below internal or diag, that it lies in.
var stages = [][]string{
	{"internal/event", "internal/fault", "internal/memory", "internal/cgroup", "internal/rt", "internal/frames", "internal/secret", "internal/terminal"},
	{"internal/words", "internal/heap"},
	{"internal/pipe", "internal/parse", "internal/query", "diag/poll", "diag/redact"},
	{"internal/format", "internal/death", "internal/deathtext"},
	{"diag/eventpipe"},
	{"internal/provider", "diag/sampler", "diag/diagsql"},
	{"internal/store"},
	{"internal/analysis", "internal/export", "web"},
	{"internal/serve", "diag/http"},
	{"diag", "diag/auto", "diag/diagtest", "cmd", "examples", "internal/testkit"},
}

func stageOf(path string) int {
	parts := strings.Split(path, "/")
	folder := parts[0]
	if len(parts) > 1 && (folder == "internal" || folder == "diag") {
		folder += "/" + parts[1]
	}
	return slices.IndexFunc(stages, func(folders []string) bool { return slices.Contains(folders, folder) })
}

// packages returns what each package of the module imports from the module.
func packages(t *testing.T, env ...string) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	list.Env = append(os.Environ(), env...)
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var ours []string
		for path := range strings.FieldsSeq(line) {
			if path, ok := strings.CutPrefix(path, module); ok {
				ours = append(ours, path)
			}
		}
		imports[ours[0]] = ours[1:]
	}
	if len(imports) < len(stages) {
		t.Fatalf("go list found only %v", imports)
	}
	return imports
}

func TestImportsFollowTheData(t *testing.T) {
	for _, system := range []string{"linux", "windows"} {
		for path, imports := range packages(t, "GOOS="+system) {
			if stageOf(path) < 0 {
				t.Errorf("%s is in no group", path)
			}
			for _, imported := range imports {
				if stageOf(imported) > stageOf(path) {
					t.Errorf("%s imports %s, which data reaches later", path, imported)
				}
			}
		}
	}
}

// These bring in the compiler's parser and type checker.
func TestNoHostLinksTheReadersOfDumps(t *testing.T) {
	readers := []string{"internal/format/godump", "internal/format/gosource"}
	for path, imports := range packages(t) {
		if slices.ContainsFunc(imports, func(imported string) bool { return slices.Contains(readers, imported) }) && !strings.HasPrefix(path+"/", "cmd/diagpipe/") && !slices.Contains(readers, path) {
			t.Errorf("%s imports one of %v", path, readers)
		}
	}
}

func TestArchitectureNamesEveryPackage(t *testing.T) {
	page, err := os.ReadFile("../../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	quoted := strings.Split(string(page), "`")
	for path := range packages(t) {
		if !slices.Contains(quoted, path) && !slices.Contains(quoted, strings.TrimPrefix(path, "internal/")) {
			t.Errorf("docs/architecture.md does not name %s", path)
		}
	}
}

func TestOnlyTheCommandLinksTheTraceLibrary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", module+"diag/...").Output()
	if err != nil || strings.Contains(string(out), "golang.org/x/exp") {
		t.Errorf("go list: %v; a host links:\n%s", err, out)
	}
}
