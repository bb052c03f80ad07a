package gosource

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// function is a declared function or a literal.
type function struct {
	name     string // as the runtime gives it, if nothing was inlined
	declared string // the name of the declaration that it is or is in; "" in a variable's value
	depth    int    // of literals
	body     *ast.BlockStmt
	// params has the receiver and the parameters, as a traceback lists their values. It is nil for generic code.
	params   []types.Object
	literals int
	flow     *flow
}

// index lists a file's functions, and the variables that are assigned to.
func (t *Tree) index(file *ast.File, importPath string) {
	for _, decl := range file.Decls {
		outer := &function{name: importPath + ".init"}
		if d, ok := decl.(*ast.FuncDecl); ok {
			if d.Body == nil {
				continue
			}
			outer = &function{name: importPath + "." + receiverName(d) + d.Name.Name, declared: d.Name.Name, body: d.Body}
			if d.Type.TypeParams == nil && !strings.Contains(outer.name, "[") {
				outer.params = t.paramsOf(d.Recv, d.Type.Params)
			}
			t.add(file, outer)
			if object := t.info.Defs[d.Name]; object != nil {
				t.callees[object] = outer
			}
		}
		t.indexLiterals(file, decl, outer)
	}
}

func (t *Tree) add(file *ast.File, fn *function) {
	t.functions[fn.body], t.inFile[file], t.all = fn, append(t.inFile[file], fn), append(t.all, fn)
}

func (t *Tree) indexLiterals(file *ast.File, within ast.Node, outer *function) {
	ast.Inspect(within, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			outer.literals++
			fn := &function{name: fmt.Sprint(outer.name, ".func", outer.literals), declared: outer.declared, depth: outer.depth + 1, body: n.Body}
			if outer.depth > 0 {
				fn.name = fmt.Sprint(outer.name, ".", outer.literals)
			}
			if !strings.Contains(outer.name, "[") {
				fn.params = t.paramsOf(n.Type.Params)
			}
			t.add(file, fn)
			t.indexLiterals(file, n.Body, fn)
			return false
		case *ast.AssignStmt:
			t.indexAssignment(file, n, outer)
			return false
		case *ast.UnaryExpr:
			if id, ok := n.X.(*ast.Ident); ok && n.Op == token.AND {
				t.assigned[t.info.Uses[id]] = true
			}
		}
		return true
	})
}

func (t *Tree) indexAssignment(file *ast.File, n *ast.AssignStmt, outer *function) {
	for _, side := range slices.Concat(n.Lhs, n.Rhs) {
		t.indexLiterals(file, side, outer)
	}
	for i, left := range n.Lhs {
		id, ok := left.(*ast.Ident)
		if !ok {
			continue
		}
		t.assigned[t.info.Uses[id]] = true
		if literal, ok := n.Rhs[min(i, len(n.Rhs)-1)].(*ast.FuncLit); ok && t.info.Defs[id] != nil {
			t.callees[t.info.Defs[id]] = t.functions[literal.Body]
		}
	}
}

var typeParameters = regexp.MustCompile(`\[.*\]`)

// receiverName returns "(*T).", "T." or "".
func receiverName(d *ast.FuncDecl) string {
	if d.Recv == nil || len(d.Recv.List) == 0 {
		return ""
	}
	name := typeParameters.ReplaceAllString(types.ExprString(d.Recv.List[0].Type), "[...]")
	if strings.HasPrefix(name, "*") {
		name = "(" + name + ")"
	}
	return name + "."
}

func (t *Tree) paramsOf(lists ...*ast.FieldList) (params []types.Object) {
	for _, list := range lists {
		for i := 0; list != nil && i < len(list.List); i++ {
			if len(list.List[i].Names) == 0 {
				params = append(params, nil)
			}
			for _, name := range list.List[i].Names {
				params = append(params, t.info.Defs[name])
			}
		}
	}
	return params
}

var (
	rangeSuffix   = regexp.MustCompile(`(-range\d+)+$`)
	literalSuffix = regexp.MustCompile(`\.func\d+(\.\d+)*$`)
)

// functionAt returns the function that a frame is in, or nil if the file has another at its line.
func (t *Tree) functionAt(file *ast.File, f event.Frame) (found *function) {
	name := rangeSuffix.ReplaceAllString(f.Func, "")
	depth := strings.Count(literalSuffix.FindString(name), ".")
	words := strings.Split(strings.ReplaceAll(name, "[...]", ""), ".")
	for _, fn := range t.inFile[file] { // outer ones first
		from, to := t.line(fn.body.Lbrace), t.line(fn.body.Rbrace)
		switch {
		case f.Line < from && fn.depth > 0, f.Line > to, (depth > 0) != (fn.depth > 0), fn.declared != "" && !slices.Contains(words, fn.declared):
		case fn.depth == 0: // a frame that has yet to begin is at the line of its func
			if f.Line >= from-len(fn.params)-1 {
				return fn
			}
		// The first and last lines of a literal are also those of the code round it.
		case found == nil, from < f.Line && f.Line < to, fn.depth == depth:
			found = fn
		}
	}
	return found
}

// callee returns the function that a call runs, if it has a body here.
func (t *Tree) callee(call *ast.CallExpr) *function {
	var object types.Object
	switch fun := ast.Unparen(call.Fun).(type) {
	case *ast.FuncLit:
		return t.functions[fun.Body]
	case *ast.Ident:
		object = t.info.Uses[fun]
	case *ast.SelectorExpr:
		object = t.info.Uses[fun.Sel]
	}
	if declared, ok := object.(*types.Func); ok {
		object = declared.Origin()
	}
	return t.callees[object]
}
