package libraries

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

const ourModule = "github.com/diagpipe/diagpipe"

// versionFiles name the modules' versions. Of several, the last wins, so that
// raising a version in an integration is what checks the tables against it.
var versionFiles = []string{"versions.txt", "../go.mod", "../*/go.mod", "../../go.mod", "../../contrib/*/go.mod"}

var versions = sync.OnceValues(func() (map[string]string, error) {
	requirement := regexp.MustCompile(`(?m)^(?:require )?\s*(\S+\.\S+) (v\S+)`)
	byModule := map[string]string{}
	for _, pattern := range versionFiles {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			for _, found := range requirement.FindAllStringSubmatch(string(text), -1) {
				byModule[found[1]] = found[2]
			}
		}
	}
	return byModule, nil
})

func moduleVersions(t *testing.T) map[string]string {
	byModule, err := versions()
	check(t, err)
	return byModule
}

func within(path, root string) bool { return strings.HasPrefix(path+"/", root+"/") }

func modulesAtOrBelow(t *testing.T, path string) (modules []string) {
	for module := range moduleVersions(t) {
		if within(module, path) {
			modules = append(modules, module)
		}
	}
	return modules
}

// goAnswer has the fields that are read from the go command's JSON.
type goAnswer struct {
	GOROOT, Dir, GoMod string
	Module             struct{ Path string }
}

func askGo(t *testing.T, args ...string) (answer goAnswer) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = t.TempDir(), &stderr // outside this module, whose go.sum it would add to
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	check(t, json.Unmarshal(out, &answer))
	return answer
}

// declaredPath returns the path that a module's own go.mod gives it.
func declaredPath(t *testing.T, module string) string {
	file := askGo(t, "list", "-m", "-json", module+"@"+moduleVersions(t)[module]).GoMod
	return askGo(t, "mod", "edit", "-json", file).Module.Path
}

// folderOf returns where the source of a package would be, and downloads it if need be.
func folderOf(t *testing.T, path string) string {
	if rest, ok := strings.CutPrefix(path, ourModule); ok {
		return "../.." + rest
	}
	if root, _, _ := strings.Cut(path, "/"); !strings.Contains(root, ".") {
		return filepath.Join(askGo(t, "env", "-json", "GOROOT").GOROOT, "src", path)
	}
	for module := path; module != ""; module = module[:max(strings.LastIndexByte(module, '/'), 0)] {
		if version := moduleVersions(t)[module]; version != "" {
			return askGo(t, "mod", "download", "-json", module+"@"+version).Dir + path[len(module):]
		}
	}
	t.Fatalf("add the module of %s to versions.txt", path)
	return ""
}

var parsed sync.Map // of a package's path to its functions

// functionsOf returns a package's functions on every system, named as on a stack.
func functionsOf(t *testing.T, path string) (functions []string) {
	if known, ok := parsed.Load(path); ok {
		return known.([]string)
	}
	files, _ := filepath.Glob(filepath.Join(folderOf(t, path), "*.go"))
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		check(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok {
				functions = append(functions, namesOf(path, f)...)
			}
		}
	}
	parsed.Store(path, functions)
	return functions
}

// namesOf returns the name of a function, and those of the closures directly in it.
func namesOf(path string, f *ast.FuncDecl) []string {
	name := f.Name.Name
	if f.Recv != nil {
		name = receiverName(f.Recv.List[0].Type) + "." + name
	} else if f.Type.TypeParams != nil {
		name += "[...]"
	}
	names := []string{path + "." + name}
	ast.Inspect(f, func(n ast.Node) bool {
		_, isClosure := n.(*ast.FuncLit)
		if isClosure {
			names = append(names, fmt.Sprintf("%s.func%d", names[0], len(names)))
		}
		return !isClosure
	})
	return names
}

func receiverName(receiver ast.Expr) string {
	switch r := receiver.(type) {
	case *ast.StarExpr:
		return "(*" + receiverName(r.X) + ")"
	case *ast.IndexExpr:
		return receiverName(r.X) + "[...]"
	case *ast.IndexListExpr:
		return receiverName(r.X) + "[...]"
	}
	return fmt.Sprint(receiver)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
