// Package gosource reads a program's source to tell what a frame waits for at its line, and which locks it holds there.
// It is to a goroutine dump what rt/lockflow is to a live process, which has machine code and no source.
//
// Nothing is built or run. A package is type-checked with whatever else is on the stacks, and its errors are
// ignored, so a lock is known by the field or variable that it is, wherever that can be told.
//
// The paths come from a dump, which anybody may have written. So only regular files named *.go are read, up
// to a bound, and only names and line numbers leave the package.
package gosource

import (
	"bytes"
	"cmp"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Bounds on what is read. Past them a file counts as missing.
const (
	maxFile  = 2 << 20
	maxTotal = 16 << 20
	maxPaths = 5000
	maxDepth = 32 // of the folders in a path
)

// Tree is the source of some frames. It reads a package when a frame in it is first asked about.
type Tree struct {
	// Stale is a file that was found, and does not have a frame's function at its line.
	Stale string

	dir     string
	fset    *token.FileSet
	info    types.Info
	left    int                      // bytes that may still be read
	byPath  map[string][]event.Frame // the frames, by their file as the dump gives it
	pathsOf map[string][]string      // those files, by import path
	found   map[string]string        // where each is on this machine, or ""

	files     map[string]*ast.File // by their place on this machine; nil if they cannot be read
	packages  map[[2]string]*types.Package
	functions map[*ast.BlockStmt]*function
	callees   map[types.Object]*function // declared functions, and variables that are one literal
	inFile    map[*ast.File][]*function
	all       []*function
	assigned  map[types.Object]bool
	places    map[event.Frame]*Place
}

// New returns the source of some frames. It lies under dir, or if that is "", at the frames' own paths.
func New(dir string, all []event.Frame) *Tree {
	t := &Tree{
		dir: dir, fset: token.NewFileSet(), left: maxTotal,
		info:   types.Info{Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}, Selections: map[*ast.SelectorExpr]*types.Selection{}},
		byPath: map[string][]event.Frame{}, pathsOf: map[string][]string{}, found: map[string]string{},
		files: map[string]*ast.File{}, packages: map[[2]string]*types.Package{}, functions: map[*ast.BlockStmt]*function{},
		callees: map[types.Object]*function{}, inFile: map[*ast.File][]*function{}, assigned: map[types.Object]bool{}, places: map[event.Frame]*Place{},
	}
	for _, f := range all {
		if _, known := t.byPath[f.File]; !known && len(t.byPath) < maxPaths {
			t.pathsOf[frames.Package(f.Func)] = append(t.pathsOf[frames.Package(f.Func)], f.File)
		} else if !known {
			continue
		}
		t.byPath[f.File] = append(t.byPath[f.File], f)
	}
	return t
}

// At returns what the source says of one of the frames, or nil if it is missing or is of another build.
func (t *Tree) At(f event.Frame) *Place {
	place, known := t.places[f]
	if known || t.byPath[f.File] == nil {
		return place
	}
	// go/types is not written for code with so many errors.
	_ = fault.Contain("reading source", func() {
		path := t.locate(f.File)
		if t.load(path, frames.Package(f.Func)) == nil {
			return
		}
		if fn := t.functionAt(t.files[path], f); fn != nil {
			place = t.follow(fn).at(f.Line)
		} else if f.Line > 1 && !strings.HasSuffix(f.Func, ".init") { // the compiler gives line 1 to code of no line, and init sets variables
			t.Stale = cmp.Or(t.Stale, path)
		}
	})
	t.places[f] = place
	return place
}

// locate returns where a file of the dump is, or "". Under a folder it is the longest end of the path that exists.
func (t *Tree) locate(path string) string {
	found, known := t.found[path]
	if known {
		return found
	}
	var tries []string
	slashed := strings.ReplaceAll(path, `\`, "/")
	isHere := filepath.IsAbs(path) && !strings.HasPrefix(slashed, "//") && !strings.HasPrefix(slashed, "/??") // on Windows those name other machines and devices
	if t.dir == "" && isHere {
		tries = []string{path}
	} else if parts := strings.Split(slashed, "/"); t.dir != "" || parts[0] != "" {
		for i := max(len(parts)-maxDepth, 0); i < len(parts); i++ {
			if end := filepath.Join(parts[i:]...); filepath.IsLocal(end) {
				tries = append(tries, filepath.Join(t.dir, end))
			}
		}
		if t.isLibrary(path) { // a file of its name in the user's folder is another
			tries = slices.DeleteFunc(tries, func(try string) bool { return filepath.Dir(try) == filepath.Clean(t.dir) })
			if isHere {
				tries = append(tries, path)
			}
		}
	}
	if i := slices.IndexFunc(tries, isGoFile); i >= 0 {
		found = filepath.Clean(tries[i])
	}
	t.found[path] = found
	return found
}

func (t *Tree) isLibrary(path string) bool {
	return frames.Program{}.Owner(t.byPath[path][0]) != frames.User
}

func isGoFile(path string) bool {
	if !strings.HasSuffix(path, ".go") {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !strings.HasSuffix(target, ".go") {
		return false
	}
	info, err := os.Stat(target)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0 && info.Size() <= maxFile
}

// parse reads a file. Of its functions it keeps the bodies that are on a stack, or that lock or unlock.
func (t *Tree) parse(path string, onStacks []event.Frame) *ast.File {
	if file, known := t.files[path]; known || t.left <= 0 || !isGoFile(path) {
		return file
	}
	t.files[path] = nil
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFile))
	if t.left -= len(text); err != nil {
		return nil
	}
	file, err := parser.ParseFile(t.fset, path, text, parser.SkipObjectResolution)
	if err != nil {
		return nil
	}
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil {
			from, to := t.line(fn.Pos()), t.line(fn.End())
			isOnStack := slices.ContainsFunc(onStacks, func(f event.Frame) bool { return from <= f.Line && f.Line <= to })
			if !isOnStack && !bytes.Contains(text[fn.Body.Pos()-file.FileStart:fn.Body.End()-file.FileStart], []byte("ock(")) {
				fn.Body = nil
			}
		}
	}
	t.files[path] = file
	return file
}

func (t *Tree) line(pos token.Pos) int { return t.fset.PositionFor(pos, false).Line }

// load checks the package that a file is in. It returns nil if the file cannot be read, and while the package imports itself.
func (t *Tree) load(path, importPath string) *types.Package {
	if path == "" {
		return nil
	}
	dir := filepath.Dir(path)
	var files []*ast.File
	if _, known := t.files[path]; !known {
		files = t.parseFolder(dir)
	}
	if t.files[path] == nil {
		return nil
	}
	key := [2]string{dir, t.files[path].Name.Name}
	if pkg, known := t.packages[key]; known {
		return pkg
	}
	if files == nil {
		files = t.parseFolder(dir)
	}
	files = slices.DeleteFunc(files, func(f *ast.File) bool { return f.Name.Name != key[1] })
	t.packages[key] = nil
	config := types.Config{Importer: importer{t}, FakeImportC: true, Error: func(error) {}}
	t.packages[key], _ = config.Check(importPath, t.fset, files, &t.info)
	for _, file := range files {
		t.index(file, importPath)
	}
	return t.packages[key]
}

// parseFolder puts the files that are on stacks first, so that they win over those of other systems and programs.
func (t *Tree) parseFolder(dir string) (files []*ast.File) {
	onStacks := map[string][]event.Frame{}
	for path, all := range t.byPath {
		if found := t.locate(path); found != "" && filepath.Dir(found) == dir {
			onStacks[found] = append(onStacks[found], all...)
		}
	}
	var paths []string
	inTest := false
	for path := range onStacks {
		paths, inTest = append(paths, path), inTest || strings.HasSuffix(path, "_test.go")
	}
	slices.Sort(paths)
	entries, _ := os.ReadDir(dir) // those on stacks may do alone
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); onStacks[path] == nil && (inTest || !strings.HasSuffix(path, "_test.go")) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		if file := t.parse(path, onStacks[path]); file != nil {
			files = append(files, file)
		}
	}
	return files
}

// syncSource stands for package sync. Its types have their true sizes.
const syncSource = `package sync
type Locker interface{ Lock(); Unlock() }
type Mutex struct{ _ [2]uint32 }
type RWMutex struct{ _ [6]uint32 }
type WaitGroup struct{ _ [2]uint64 }
type Cond struct{ L Locker; _ [5]uintptr }
func NewCond(Locker) *Cond
func (*Mutex) Lock(); func (*Mutex) Unlock(); func (*Mutex) TryLock() bool
func (*RWMutex) Lock(); func (*RWMutex) Unlock(); func (*RWMutex) TryLock() bool
func (*RWMutex) RLock(); func (*RWMutex) RUnlock(); func (*RWMutex) TryRLock() bool; func (*RWMutex) RLocker() Locker
func (*WaitGroup) Done(); func (*WaitGroup) Wait()
func (*Cond) Wait(); func (*Cond) Signal(); func (*Cond) Broadcast()`

type importer struct{ *Tree }

// Import gives sync, and the packages that are on the stacks.
func (t importer) Import(path string) (*types.Package, error) {
	if key := [2]string{"", path}; path == "sync" {
		if t.packages[key] == nil {
			file, _ := parser.ParseFile(t.fset, "", syncSource, parser.SkipObjectResolution)
			t.packages[key], _ = (&types.Config{IgnoreFuncBodies: true}).Check(path, t.fset, []*ast.File{file}, nil)
		}
		return t.packages[key], nil
	}
	for _, file := range t.pathsOf[path] {
		if pkg := t.load(t.locate(file), path); pkg != nil {
			return pkg, nil
		}
	}
	return nil, errors.ErrUnsupported
}
