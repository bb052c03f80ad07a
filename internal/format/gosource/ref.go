package gosource

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// Ref is a lock, a channel, a WaitGroup or a Cond, as an expression names it.
type Ref struct {
	// Key is the field or variable that it is. One key may stand for many objects.
	Key types.Object
	// Name is as in main.hub.mu.
	Name string
	// Alias says that Key is a pointer or an interface, so that other code may know the object by another key.
	Alias bool

	// Path is the way to it from Param, or from a package's variable if Global. Param counts from 1, and is 0 if it is not known.
	Path   string
	Param  int
	Global bool
	// Direct says that the way follows no pointer but the parameter itself, and so always leads to the same object.
	Direct bool
	// Offset is then its place in what the parameter points to on a 64-bit machine, or -1 if that is not known.
	Offset int64

	// Text is the expression as it is written.
	Text string

	typ types.Type
}

// refOf describes an expression in a function. Its Key is nil if nothing is known of it.
func (t *Tree) refOf(fn *function, e ast.Expr) (r Ref) {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		r = t.variable(fn, t.info.Uses[e])
	case *ast.SelectorExpr:
		if selection := t.info.Selections[e]; selection == nil {
			r = t.variable(fn, t.info.Uses[e.Sel])
		} else if selection.Kind() == types.FieldVal {
			r = t.refOf(fn, e.X).through(selection.Recv(), selection.Index())
		}
	case *ast.StarExpr:
		return t.refOf(fn, e.X)
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			return t.refOf(fn, e.X)
		}
	case *ast.IndexExpr:
		all := t.refOf(fn, e.X)
		r = Ref{Key: all.Key, Name: all.Name, Alias: true}
	}
	r.Text = types.ExprString(e)
	return r
}

// receiverOf describes what a method is called on, which may be embedded in the expression before its name.
func (t *Tree) receiverOf(fn *function, method *ast.SelectorExpr) Ref {
	r := t.refOf(fn, method.X)
	if selection := t.info.Selections[method]; selection != nil {
		r = r.through(selection.Recv(), selection.Index()[:len(selection.Index())-1])
	}
	r.Alias = r.Alias || r.Key == nil || r.typ != nil && isReference(r.typ)
	// A pointer that is no parameter has to be followed.
	r.Direct = r.Direct && (!r.Alias || r.Param > 0 && r.Path == "")
	return r
}

func (t *Tree) variable(fn *function, object types.Object) Ref {
	v, ok := object.(*types.Var)
	if !ok || v.Pkg() == nil {
		return Ref{}
	}
	r := Ref{Key: v, Name: v.Name(), typ: v.Type()}
	if v.Parent() == v.Pkg().Scope() {
		r.Name, r.Path, r.Global, r.Direct = v.Pkg().Name()+"."+v.Name(), v.Pkg().Path()+"."+v.Name(), true, true
	} else if i := slices.Index(fn.params, object); i >= 0 && !t.assigned[v] && !types.IsInterface(v.Type()) && isReference(v.Type()) {
		r.Param, r.Direct = i+1, true
	}
	return r
}

func isReference(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Pointer, *types.Interface, *types.Chan:
		return true
	}
	return false
}

var sizes = types.SizesFor("gc", "amd64")

// through follows fields, by their indexes, from a value of some type.
func (r Ref) through(from types.Type, indexes []int) Ref {
	for _, i := range indexes {
		if pointer, ok := from.Underlying().(*types.Pointer); ok {
			from, r.Direct = pointer.Elem(), r.Direct && r.Param > 0 && r.Path == ""
		}
		fields, ok := from.Underlying().(*types.Struct)
		if !ok {
			return Ref{Text: r.Text}
		}
		named, isNamed := types.Unalias(from).(*types.Named)
		if isNamed && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() != "sync" {
			r.Name = named.Obj().Pkg().Name() + "." + named.Obj().Name()
		}
		field, upTo := fields.Field(i), slices.Collect(fields.Fields())[:i+1]
		if isNamed || !field.Embedded() {
			r.Name += "." + field.Name()
		}
		if r.Offset >= 0 && !slices.ContainsFunc(upTo, func(f *types.Var) bool { return !hasSize(f.Type()) }) {
			r.Offset += sizes.Offsetsof(upTo)[i]
		} else if i > 0 {
			r.Offset = -1
		}
		// The L of every Cond is one field, so the Cond tells them apart.
		if field.Pkg() == nil || field.Pkg().Path() != "sync" {
			r.Key = field.Origin()
		}
		r.Path, r.Alias, r.typ, from = r.Path+"."+field.Name(), false, field.Type(), field.Type()
	}
	return r
}

// hasSize reports whether all of a type is known. Those of packages that were not read are not.
func hasSize(t types.Type) bool {
	if _, isParameter := types.Unalias(t).(*types.TypeParam); isParameter {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Kind() != types.Invalid
	case *types.Array:
		return t.Len() >= 0 && hasSize(t.Elem())
	case *types.Struct:
		return !slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool { return !hasSize(f.Type()) })
	}
	return true
}

// Is reports whether two references within one goroutine may be to the same object.
func (r Ref) Is(other Ref) bool {
	return r.Key == other.Key && (r.Key != nil || r.Text == other.Text)
}

// inCaller returns the reference as the caller of its function has it.
func (r Ref) inCaller() Ref {
	if !r.Global {
		r.Param, r.Direct = 0, false
	}
	return r
}
