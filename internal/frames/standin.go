package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// In returns the program as one stack shows it. Where the main module is a thin shell round
// a server, such as PocketBase or Caddy, a stack has no frame of the user's or only one that
// hands over to the server. The server's module then stands in, and [Program.Owner] of
// the result calls it the user's. For any other stack the result is p.
func (p Program) In(stack []event.Frame) Program {
	_, p.server = p.subject(stack)
	return p
}

// subject returns the index of the frame that a stack is about, or -1. If that
// frame stands in for the user's, it also returns the module that it belongs to.
func (p Program) subject(stack []event.Frame) (index int, server string) {
	user, inner := p.innermost(stack), stack
	if user >= 0 {
		if !p.handsOver(stack, user) {
			return user, ""
		}
		inner = stack[:user]
	}
	if i, module := p.standIn(inner); i >= 0 {
		return i, module
	}
	return user, ""
}

// innermost returns the index of the user's innermost frame, or -1. Generated RPC stubs come last.
func (p Program) innermost(stack []event.Frame) int {
	stub := -1
	for i, f := range stack {
		switch {
		case p.Owner(f) != User:
		case !isStub(f):
			return i
		case stub < 0:
			stub = i
		}
	}
	return stub
}

func isStub(f event.Frame) bool {
	return strings.HasSuffix(f.File, ".pb.go") || strings.HasSuffix(f.File, ".connect.go")
}

// standIn finds the innermost frame of a third party that is no known library or helper.
// What a driver calls is part of the driver, unless it calls back.
func (p Program) standIn(stack []event.Frame) (index int, module string) {
	index = -1
	inDriver := false
	for i, f := range slices.Backward(stack) {
		path := packageOf(f)
		if row := knownLibrary(path); row != nil {
			inDriver = inDriver || index >= 0 && (row.system == SystemSQL || row.system != "" && row.kind == client)
		} else if p.Owner(f) == ThirdParty && !isHelper(path) && !isStub(f) && (!inDriver || within(path, module)) {
			index, module, inDriver = i, moduleOf(path, f.File), false
		}
	}
	return index, module
}

// startsServer lists how servers begin the names of the functions that a main function runs them with.
var startsServer = []string{"Main", "Run", "MustRun", "Start", "Serve", "Listen", "Execute", "Loop", "Wait"}

// handsOver reports whether the user's frame stack[i] only starts a server or passes its work on.
// Such a frame is on every stack of its kind, and so tells nothing about this one.
func (p Program) handsOver(stack []event.Frame, i int) bool {
	self, called, outer := stack[i].Func, p.called(stack[:i]), stack[i+1:]
	name := lastName(called.Func)
	switch {
	case called.Func == "":
		return false
	case name == "ServeHTTP": // it is middleware, unless it has a name of its own as a handler does
		return isClosure(self) || lastName(self) == "ServeHTTP"
	case name == "Next" || isClosure(called.Func): // it calls the next of a chain, or what a goroutine was started for
		module := moduleOf(packageOf(called), called.File)
		return isClosure(self) && Caller(outer) < 0 ||
			p.Owner(called) != Standard && slices.ContainsFunc(outer, func(f event.Frame) bool { return within(packageOf(f), module) })
	case startsAny(name, startsServer):
		return slices.ContainsFunc(stack[i:], isMain) && !TraitsOf(outer).Has(Handler|OurRequest)
	}
	return false
}

// isMain reports whether a frame is main.main, or a closure in it.
func isMain(f event.Frame) bool {
	return f.Func == "main.main" || strings.HasPrefix(f.Func, "main.main.")
}
