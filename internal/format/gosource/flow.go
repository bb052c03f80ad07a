package gosource

import (
	"go/ast"
	"go/token"
	"slices"
)

// flow follows every path through one function, and keeps what is locked at each line.
type flow struct {
	*Tree
	fn *function

	steps map[int]state // by line, before what the line does
	exits map[int]bool  // the lines that return
	end   state         // after the deferred calls
	ops   []Op

	deferred   []effect
	firstDefer token.Pos // of a call that does more than unlock
	unlocked   []Ref     // anywhere in it
	escaped    []Ref     // it makes a function that unlocks these
	helpers    []*function
	jumps      bool // it has a goto, or was too long to follow

	targets []*target
	work    int
}

// state is what is locked at one point. Its slices are never changed, and its zero value is a point that no path reaches.
type state struct {
	reached  bool
	held     []Held
	released []Ref
}

// effect is a deferred Lock or Unlock.
type effect struct {
	Held
	locks bool
	at    token.Pos
}

// target is a statement that break or continue can name.
type target struct {
	label             string
	isLoop            bool
	broken, continued state
}

// maxWork bounds the statements that are followed in one function, since a loop may be followed twice.
const maxWork = 100_000

// follow returns a function's flow. For one that calls itself, that is the flow so far.
func (t *Tree) follow(fn *function) *flow {
	if fn.flow == nil {
		fn.flow = &flow{Tree: t, fn: fn, steps: map[int]state{}, exits: map[int]bool{}, firstDefer: fn.body.End()}
		fn.flow.exit(fn.flow.block(fn.body.List, state{reached: true}), fn.body.Rbrace)
	}
	return fn.flow
}

// meet joins two paths.
func meet(a, b state) state {
	if !a.reached {
		return b
	} else if !b.reached {
		return a
	}
	met := state{reached: true, released: slices.Clip(a.released)}
	for _, h := range a.held {
		h.Always = h.Always && slices.ContainsFunc(b.held, func(o Held) bool { return o.Always && o.isSame(h) && o.Line == h.Line })
		met.held = append(met.held, h)
	}
	for _, h := range b.held {
		if h.Always = false; !slices.ContainsFunc(a.held, h.isSame) {
			met.held = append(met.held, h)
		}
	}
	for _, r := range b.released {
		if !slices.ContainsFunc(a.released, r.Is) {
			met.released = append(met.released, r)
		}
	}
	return met
}

func (h Held) isSame(other Held) bool {
	return h.Is(other.Ref) && h.Text == other.Text && h.Read == other.Read
}

func (s state) lock(h Held) state {
	if i := slices.IndexFunc(s.released, h.Is); i >= 0 { // it is the caller's again
		s.released = slices.Delete(slices.Clone(s.released), i, i+1)
	} else if s.reached {
		s.held = append(slices.DeleteFunc(slices.Clone(s.held), func(o Held) bool { return !o.Always && o.isSame(h) }), h)
	}
	return s
}

func (s state) unlock(h Held) state {
	i := slices.IndexFunc(s.held, h.isSame)
	if i < 0 {
		i = slices.IndexFunc(s.held, func(o Held) bool { return o.Is(h.Ref) })
	}
	if i >= 0 {
		// One lock may have another name on each path, as when a loop steps from one to the next.
		always := s.held[i].Always
		s.held = slices.DeleteFunc(slices.Delete(slices.Clone(s.held), i, i+1), func(o Held) bool { return !always && !o.Always && o.Is(h.Ref) })
		return s
	}
	if !slices.ContainsFunc(s.released, h.Is) {
		s.released = append(slices.Clip(s.released), h.Ref)
	}
	// Under another name, it may be any of them.
	s.held = slices.Clone(s.held)
	for i := range s.held {
		s.held[i].Always = s.held[i].Always && !h.Alias && !s.held[i].Alias
	}
	return s
}

func (f *flow) note(pos token.Pos, s state) {
	if s.reached {
		f.steps[f.line(pos)] = meet(f.steps[f.line(pos)], s)
	}
}

func (f *flow) exit(s state, pos token.Pos) {
	f.note(pos, s)
	f.exits[f.line(pos)] = true
	for _, d := range slices.Backward(f.deferred) {
		switch {
		case d.at > pos:
		case d.locks:
			s = s.lock(d.Held)
		default:
			s = s.unlock(d.Held)
		}
	}
	f.end = meet(f.end, s)
}

func (f *flow) block(list []ast.Stmt, s state) state {
	for _, statement := range list {
		s = f.statement(statement, s, "")
	}
	return s
}

func (f *flow) statement(n ast.Stmt, s state, label string) state {
	if f.work++; f.work > maxWork {
		f.jumps = true
		return state{}
	}
	switch n := n.(type) {
	case nil:
		return s
	case *ast.BlockStmt:
		return f.block(n.List, s)
	case *ast.LabeledStmt:
		s.reached = true // by a goto, if in no other way
		return f.statement(n.Stmt, s, n.Label.Name)
	case *ast.IfStmt:
		s = f.evaluate(n.Cond, f.statement(n.Init, s, ""))
		return meet(f.block(n.Body.List, s), f.statement(n.Else, s, ""))
	case *ast.ForStmt:
		return f.loop(label, f.statement(n.Init, s, ""), n.Cond != nil, n.Body, func(s state) state { return f.evaluate(n.Cond, s) }, n.Post)
	case *ast.RangeStmt:
		f.rangeOver(n)
		return f.loop(label, f.evaluate(n.X, s), true, n.Body, func(s state) state { f.note(n.For, s); return s }, nil)
	case *ast.SwitchStmt:
		return f.cases(label, f.evaluate(n.Tag, f.statement(n.Init, s, "")), n.Body, token.NoPos)
	case *ast.TypeSwitchStmt:
		return f.cases(label, f.statement(n.Assign, f.statement(n.Init, s, ""), ""), n.Body, token.NoPos)
	case *ast.SelectStmt:
		f.note(n.Select, s)
		return f.cases(label, s, n.Body, n.Select)
	case *ast.ReturnStmt:
		f.exit(f.evaluate(n, s), n.Pos())
		return state{}
	case *ast.BranchStmt:
		return f.branch(n, s)
	case *ast.DeferStmt:
		f.deferCall(n)
		return f.operands(n.Call, s)
	case *ast.GoStmt:
		f.escape(f.callee(n.Call))
		return f.operands(n.Call, s)
	}
	return f.evaluate(n, s)
}

// loop follows the body again if a pass changes what is held. One with no test ends only by a break.
func (f *flow) loop(label string, s state, hasTest bool, body *ast.BlockStmt, test func(state) state, post ast.Stmt) state {
	t := &target{label: label, isLoop: true}
	f.targets = append(f.targets, t)
	for range 2 {
		before := test(s)
		if hasTest {
			t.broken = meet(t.broken, before)
		}
		after := f.block(body.List, before)
		again := meet(s, f.statement(post, meet(after, t.continued), ""))
		if len(again.released) == len(s.released) && slices.EqualFunc(again.held, s.held, func(a, b Held) bool { return a.Always == b.Always }) {
			break
		}
		s = again
	}
	f.targets = f.targets[:len(f.targets)-1]
	return t.broken
}

// cases follows a switch, or the select at a position.
func (f *flow) cases(label string, s state, body *ast.BlockStmt, selectAt token.Pos) state {
	t := &target{label: label}
	f.targets = append(f.targets, t)
	var fallen state
	takesOne := selectAt.IsValid()
	for _, clause := range body.List {
		var end state
		switch c := clause.(type) {
		case *ast.CommClause:
			first := len(f.ops)
			start := f.statement(c.Comm, s, "")
			for _, op := range f.ops[first:] {
				if op.InSelect, op.Line = true, f.line(selectAt); len(body.List) > 1 {
					f.addOp(op)
				}
			}
			end = f.block(c.Body, start)
		case *ast.CaseClause:
			for _, e := range c.List {
				s = f.evaluate(e, s)
			}
			takesOne, end, fallen = takesOne || c.List == nil, f.block(c.Body, meet(s, fallen)), state{}
			if len(c.Body) > 0 {
				if last, ok := c.Body[len(c.Body)-1].(*ast.BranchStmt); ok && last.Tok == token.FALLTHROUGH {
					end, fallen = state{}, end
				}
			}
		}
		t.broken = meet(t.broken, end)
	}
	if f.targets = f.targets[:len(f.targets)-1]; !takesOne {
		return meet(t.broken, s)
	}
	return t.broken
}

func (f *flow) branch(n *ast.BranchStmt, s state) state {
	switch n.Tok {
	case token.FALLTHROUGH:
		return s
	case token.GOTO:
		f.jumps = true
		return state{}
	}
	for _, t := range slices.Backward(f.targets) {
		switch {
		case n.Label != nil && n.Label.Name != t.label:
		case n.Tok == token.BREAK:
			t.broken = meet(t.broken, s)
			return state{}
		case t.isLoop:
			t.continued = meet(t.continued, s)
			return state{}
		}
	}
	return state{}
}
