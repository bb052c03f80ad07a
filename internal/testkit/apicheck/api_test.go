// Package apicheck holds the test that keeps api.txt true.
package apicheck

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite api.txt")

const (
	module = "github.com/diagpipe/diagpipe/"
	list   = "../../../api.txt"
	header = `# Every exported name outside internal/. A test compares this file with the code;
# go test ./internal/testkit/apicheck -update rewrites it.
#
# A line that starts with "api" is promised for good once released. One that starts
# with "sealed" joins this module's packages: it takes an internal type, or belongs to
# a type that only such a function gives, so no other program can use it.
`
)

func TestExportedNamesAreListed(t *testing.T) {
	out, err := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"diag/...", module+"web").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(out)) {
		f := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		exports[f[0]] = f[2]
		if strings.HasPrefix(f[0], module) && !strings.Contains(f[0], "/internal/") && f[1] != "main" {
			public = append(public, f[0])
		}
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, path := range public {
		pkg, err := loader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, describe(pkg)...)
	}
	slices.Sort(lines)

	if *update {
		if err := os.WriteFile(list, []byte(header+"\n"+strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Split(strings.TrimSpace(strings.TrimPrefix(string(text), header)), "\n")
	for _, line := range lines {
		if !slices.Contains(listed, line) {
			t.Errorf("exported, but not in api.txt: %s", line)
		}
	}
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("in api.txt, but no longer exported: %s", line)
		}
	}
}

// describe returns a line for each exported name, field and method of pkg.
func describe(pkg *types.Package) (lines []string) {
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		if o := pkg.Scope().Lookup(name); o.Exported() {
			objects = append(objects, o)
		}
	}
	// A package whose functions are all sealed offers nothing else that works.
	open := slices.ContainsFunc(objects, func(o types.Object) bool {
		f, ok := o.(*types.Func)
		return ok && !takesInternal(f)
	})
	qualify := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	add := func(o types.Object, text string) {
		kind := "api"
		if f, ok := o.(*types.Func); !open || ok && takesInternal(f) {
			kind = "sealed"
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", kind, strings.TrimPrefix(pkg.Path(), module), text))
	}

	for _, o := range objects {
		text := types.ObjectString(o, qualify)
		if c, ok := o.(*types.Const); ok {
			text += " = " + c.Val().String()
		}
		if _, ok := o.(*types.TypeName); !ok {
			add(o, text)
			continue
		}
		if s, ok := o.Type().Underlying().(*types.Struct); ok {
			text = text[:strings.Index(text, " struct{")] + " struct"
			for f := range s.Fields() {
				if f.Exported() {
					add(f, fmt.Sprintf("field %s.%s %s", o.Name(), f.Name(), types.TypeString(f.Type(), qualify)))
				}
			}
		}
		add(o, text)
		for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
			if m.Obj().Exported() {
				add(m.Obj(), types.ObjectString(m.Obj(), qualify))
			}
		}
	}
	return lines
}

// takesInternal reports whether f needs a value that only this module can make.
// A pointer does not count, since anyone can pass nil.
func takesInternal(f *types.Func) bool {
	for p := range f.Signature().Params().Variables() {
		if named, ok := p.Type().(*types.Named); ok && named.Obj().Pkg() != nil && strings.HasPrefix(named.Obj().Pkg().Path(), module+"internal/") {
			return true
		}
	}
	return false
}
