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

// stages lists the groups in the order that data passes through them. A package may
// import its own stage and earlier ones. It belongs to the longest path that it lies under.
var stages = [][]string{
	{"internal/event", "internal/fault", "internal/memory", "internal/sorting", "internal/rt", "internal/analysis/frames"},
	{"internal/pipe", "internal/parse", "diag/poll"},
	// These know a syntax, and nothing of where its data comes from. So any later stage may use them.
	{"internal/format/nettrace", "internal/format/gotrace", "internal/format/gopprof", "internal/analysis/query"},
	{"diag/eventpipe"},
	{"internal/provider", "diag/sampler", "diag/diagsql", "diag/redact"},
	{"internal/store"},
	{"internal/format", "internal/analysis", "web"},
	{"internal/serve", "diag/http"},
	{"diag", "cmd", "examples", "internal/testkit"},
}

func stageOf(path string) int {
	stage, longest := -1, 0
	for i, groups := range stages {
		for _, group := range groups {
			if strings.HasPrefix(path+"/", group+"/") && len(group) > longest {
				stage, longest = i, len(group)
			}
		}
	}
	return stage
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
