package gosource

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// This file has what the expressions of a flow do: calls, and operations on channels.

// methods are known by their names, so that a library's wrapper of a mutex counts as one.
var methods = map[string]struct {
	waits, ends           event.WaitKind
	locks, unlocks, tries bool
}{
	"Lock": {waits: event.WaitLock, locks: true}, "RLock": {waits: event.WaitReadLock, locks: true},
	"TryLock": {locks: true, tries: true}, "TryRLock": {locks: true, tries: true},
	"Unlock": {unlocks: true}, "RUnlock": {unlocks: true},
	"Wait": {waits: event.WaitGroup}, "Done": {ends: event.WaitGroup},
	"Signal": {ends: event.WaitCond}, "Broadcast": {ends: event.WaitCond},
}

// neverReturn has the names of the functions that end a path.
var neverReturn = strings.Fields("panic Panic Panicf Panicln Exit Goexit Fatal Fatalf Fatalln FailNow")

// evaluate follows an expression or a simple statement, operands first.
func (f *flow) evaluate(root ast.Node, s state) state {
	if root == nil {
		return s
	}
	if _, isCall := root.(*ast.ExprStmt); !isCall { // a frame that runs may be at any line
		f.note(root.Pos(), s)
	}
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			f.escape(f.functions[n.Body])
			return false
		case *ast.SelectorExpr:
			if methods[n.Sel.Name].unlocks {
				f.escaped = append(f.escaped, f.receiverOf(f.fn, n))
			}
		case *ast.CallExpr:
			s = f.call(n, f.operands(n, s))
			return false
		case *ast.SendStmt:
			f.note(n.Arrow, s)
			f.addOp(Op{Ref: f.refOf(f.fn, n.Chan), Waits: event.WaitSend, Ends: event.WaitReceive, Line: f.line(n.Arrow)})
		case *ast.UnaryExpr:
			if n.Op == token.ARROW {
				f.note(n.OpPos, s)
				f.receive(n.X, n.OpPos)
			}
		}
		return true
	})
	return s
}

// operands follows what is worked out before a call.
func (f *flow) operands(call *ast.CallExpr, s state) state {
	all := call.Args
	if method, ok := call.Fun.(*ast.SelectorExpr); ok {
		all = append([]ast.Expr{method.X}, all...)
	}
	for _, e := range all {
		s = f.evaluate(&ast.ExprStmt{X: e}, s)
	}
	return s
}

func (f *flow) receive(channel ast.Expr, at token.Pos) {
	r := f.refOf(f.fn, channel)
	timer := strings.HasSuffix(r.Text, ".C") || strings.HasPrefix(r.Text, "time.")
	f.addOp(Op{Ref: r, Waits: event.WaitReceive, Ends: event.WaitSend, Line: f.line(at), Timer: timer})
}

func (f *flow) rangeOver(n *ast.RangeStmt) {
	if typ := f.refOf(f.fn, n.X).typ; typ != nil {
		if _, isChannel := typ.Underlying().(*types.Chan); isChannel {
			f.receive(n.X, n.For)
		}
	}
}

// addOp keeps each operation once, as the last pass over it found it.
func (f *flow) addOp(op Op) {
	i := slices.IndexFunc(f.ops, func(o Op) bool {
		return o.Line == op.Line && o.Text == op.Text && o.Waits == op.Waits && o.Ends == op.Ends
	})
	if f.work += len(f.ops) / 16; i >= 0 {
		f.ops[i] = op
	} else {
		f.ops = append(f.ops, op)
	}
}

func (f *flow) call(call *ast.CallExpr, s state) state {
	effects, isLock := f.effectsOf(call, s)
	if !isLock {
		f.note(call.Lparen, s)
	}
	for _, e := range effects {
		if e.locks {
			s = s.lock(e.Held)
		} else {
			s = s.unlock(e.Held)
		}
	}
	if slices.Contains(neverReturn, nameOf(call)) {
		return state{}
	}
	return s
}

func nameOf(call *ast.CallExpr) string {
	switch fun := call.Fun.(type) {
	case *ast.Ident:
		return fun.Name
	case *ast.SelectorExpr:
		return fun.Sel.Name
	}
	return ""
}

// effectsOf returns what a call locks and unlocks, and notes it if it is an operation. isLock says that it is Lock or RLock itself.
func (f *flow) effectsOf(call *ast.CallExpr, s state) (effects []effect, isLock bool) {
	line, name := f.line(call.Lparen), nameOf(call)
	if callee := f.callee(call); callee != nil {
		end := f.follow(callee).end
		for _, r := range end.released {
			f.unlocked, effects = append(f.unlocked, r), append(effects, effect{Held: Held{Ref: r.inCaller()}})
		}
		for _, h := range end.held {
			h.Ref, h.Line, h.helped = h.inCaller(), line, true
			f.helpers, effects = append(f.helpers, callee), append(effects, effect{Held: h, locks: true})
		}
		return effects, false
	}
	if name == "close" && len(call.Args) == 1 {
		f.addOp(Op{Ref: f.refOf(f.fn, call.Args[0]), Ends: event.WaitReceive, Line: line})
	}
	selector, isMethod := call.Fun.(*ast.SelectorExpr)
	method, known := methods[name]
	if !isMethod || !known || len(call.Args) > 0 {
		return nil, false
	}
	h := Held{Ref: f.receiverOf(f.fn, selector), Line: line, Read: strings.Contains(name, "R"), Always: !method.tries, tried: method.tries}
	if method.waits != "" || method.ends != "" {
		f.addOp(Op{Ref: h.Ref, Waits: method.waits, Ends: method.ends, Line: line, Before: s.held})
	}
	if method.unlocks {
		f.unlocked = append(f.unlocked, h.Ref)
	}
	if method.locks || method.unlocks {
		effects = []effect{{Held: h, locks: method.locks}}
	}
	return effects, method.waits.IsLock()
}

func (f *flow) deferCall(n *ast.DeferStmt) {
	if slices.ContainsFunc(f.deferred, func(d effect) bool { return d.at == n.Pos() }) {
		return
	}
	effects, _ := f.effectsOf(n.Call, state{})
	if !methods[nameOf(n.Call)].unlocks {
		f.firstDefer = min(f.firstDefer, n.Pos())
	}
	for _, e := range effects {
		e.at = n.Pos()
		f.deferred = append(f.deferred, e)
	}
	// What a deferred literal does, its function will do.
	if literal, ok := n.Call.Fun.(*ast.FuncLit); ok {
		for _, op := range f.follow(f.functions[literal.Body]).ops {
			f.addOp(Op{Ref: op.inCaller(), Ends: op.Ends, Line: op.Line})
		}
	}
}

// escape notes what a function unlocks that may run at any time.
func (f *flow) escape(fn *function) {
	if fn != nil {
		f.escaped = append(f.escaped, f.follow(fn).end.released...)
	}
}
