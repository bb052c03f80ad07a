// Package libraries checks the tables of internal/frames against the source of Go and of the
// real libraries, so that a rename there fails a test. It reads the source and compiles none of it.
package libraries

import (
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/frames"
)

// meantFor gives the packages that a row is there for, if it matches in any package.
var meantFor = map[string][]string{
	"*.ServeHTTP":                          {"net/http"},
	"*).runHandler":                        {"net/http", "golang.org/x/net/http2"},
	"*).wrapUnaryHandler.func1":            {"google.golang.org/grpc"},
	"*/internal/pool.(*ConnPool).waitTurn": {"github.com/redis/go-redis/v9/internal/pool", "github.com/go-redis/redis/v8/internal/pool"},
}

// isIn reports whether a row matches a function of a package.
func isIn(t *testing.T, row, path string) bool {
	row = strings.ReplaceAll(row, "%2e", ".") // as the linker writes the dot of nats.go
	return slices.ContainsFunc(functionsOf(t, path), func(function string) bool {
		if end, ok := strings.CutPrefix(row, "*"); ok {
			return strings.HasSuffix(function, end)
		}
		start, open := strings.CutSuffix(row, "*")
		return function == row || open && strings.HasPrefix(function, start)
	})
}

func TestFunctionsExist(t *testing.T) {
	rows, _, _ := frames.Known()
	for _, row := range rows {
		paths := []string{frames.Package(row)}
		if row[0] == '*' {
			if paths = meantFor[row]; paths == nil {
				t.Errorf("add %s to meantFor", row)
			}
		}
		for _, path := range paths {
			if !isIn(t, row, path) {
				t.Errorf("%s matches nothing in %s: add a row for its new name, and move this one to otherVersions", row, path)
			}
		}
	}
}

// A row among otherVersions is never looked for, so one that could be does not belong there.
func TestRowsOfOtherVersionsMatchNothing(t *testing.T) {
	_, rows, _ := frames.Known()
	for _, row := range rows {
		if isIn(t, row, frames.Package(row)) {
			t.Errorf("%s is in the version that is tested: move it to patterns", row)
		}
	}
}

func TestPackagesExist(t *testing.T) {
	_, _, paths := frames.Known()
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			// A row for whole modules needs only their go.mod, which saves downloading the large ones.
			modules := modulesAtOrBelow(t, path)
			for _, module := range modules {
				if declared := declaredPath(t, module); declared != module {
					t.Errorf("%s has moved to %s", module, declared)
				}
			}
			if modules == nil && functionsOf(t, path) == nil {
				t.Errorf("there is no package %s", path)
			}
		})
	}
}
