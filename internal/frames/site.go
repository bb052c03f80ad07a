package frames

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Library is code that the user's code calls. The zero value is none.
type Library struct {
	// Name is what people call it, such as "pgx". A library with no row in the
	// table goes by its module's path, less any major version.
	Name string
	// Module is its module's path, or its package's in the standard library.
	Module string
	// System is what it talks to, such as "PostgreSQL", or "" if that is not known.
	System string
}

// LibraryOf returns the library that a frame belongs to, which is none for the user's
// frames and ours. Of the standard library, only clients such as database/sql count.
func (p Program) LibraryOf(f event.Frame) Library {
	library, _ := p.libraryOf(f)
	return library
}

func (p Program) libraryOf(f event.Frame) (Library, libraryKind) {
	owner, path := p.Owner(f), packageOf(f)
	row := knownLibrary(path)
	switch {
	case owner == Standard && row != nil:
		return Library{Name: row.name, Module: row.path, System: row.system}, row.kind
	case owner != ThirdParty:
		return Library{}, client
	}
	module := moduleOf(path, f.File)
	if row != nil {
		return Library{Name: row.name, Module: module, System: row.system}, row.kind
	}
	return Library{Name: trimVersion(module), Module: module}, client
}

// Site is a stack in the user's terms.
type Site struct {
	// User is the user's innermost frame, or the frame that stands in for it, and Index its
	// place in the stack. Generated RPC stubs are passed over. Index is -1 if there is neither.
	User  event.Frame
	Index int
	// Server is the module of User if that stands in (see [Program.In]), and otherwise "".
	// A stack cannot tell a server from a little-known library that runs a goroutine of its own.
	Server string
	// Called is the function that User called, past any of ours. It is zero if User is the leaf.
	Called event.Frame
	// Library is what the stack is inside, beyond User. Of several, it is the outermost
	// that talks to a known system (pgx under gorm), or else the outermost of all. Then
	// System is that of what carries its traffic, if anything does (HTTP under an API's client).
	Library Library
}

// Site finds the user's innermost frame and the library that it called.
func (p Program) Site(stack []event.Frame) Site {
	var s Site
	inner := stack
	if s.Index, s.Server = p.subject(stack); s.Index >= 0 {
		inner = stack[:s.Index]
		s.User, s.Called = stack[s.Index], p.called(inner)
	}
	s.Library = p.libraryIn(inner)
	return s
}

// called returns the outermost of some frames that is neither ours nor the compiler's.
func (p Program) called(inner []event.Frame) event.Frame {
	for _, f := range slices.Backward(inner) {
		if owner := p.Owner(f); owner != Ours && owner != Nobody {
			return f
		}
	}
	return event.Frame{}
}

// libraryIn chooses among the libraries of some frames, as [Site.Library] describes.
func (p Program) libraryIn(inner []event.Frame) Library {
	// The pool is database/sql's, whichever ORM asks it for a connection.
	if i := slices.IndexFunc(inner, func(f event.Frame) bool { return f.Func == sqlPool }); i >= 0 {
		inner = inner[:i+1]
	}
	// The server's side of net/http and gRPC talks to the client, not to a dependency.
	serving := TraitsOf(inner)&(Responding|Handler|AwaitsTraffic) != 0 && TraitsOf(inner)&(HTTPCall|Transport) == 0
	var outermost, carried, wrapped Library
	for _, f := range slices.Backward(inner) {
		switch library, kind := p.libraryOf(f); {
		case kind == wrapper:
			wrapped = cmp.Or(wrapped, library)
		case kind == carrier:
			if serving {
				library.System = ""
			}
			carried = cmp.Or(carried, library)
		case library.System != "":
			return library
		default:
			outermost = cmp.Or(outermost, library)
		}
	}
	library := cmp.Or(outermost, carried, wrapped)
	library.System = carried.System
	return library
}

// poolDepth is how far above a wait a pool's function may be. One that is further up
// is doing something else, such as connecting.
const poolDepth = 3

// WaitsForPool reports whether a goroutine that waits at the site's stack wants a
// connection or a slot of a library's pool.
func (s Site) WaitsForPool(stack []event.Frame) bool {
	if s.Index >= 0 {
		stack = stack[:s.Index]
	}
	i := Caller(stack)
	return i >= 0 && TraitsOf(stack[i:min(i+poolDepth, len(stack))]).Has(Pool) &&
		WaitOf(stack) != Network && !TraitsOf(stack).Has(SocketRead|SocketWrite)
}

// Place returns the frame to send a reader to: that of the stack's [Site], or else
// the innermost of a third party, or else the caller of package sync, or else the leaf. It is zero for an empty stack.
func (p Program) Place(stack []event.Frame) event.Frame {
	if len(stack) == 0 {
		return event.Frame{}
	}
	i, _ := p.subject(stack)
	if i < 0 {
		i = slices.IndexFunc(stack, func(f event.Frame) bool { return p.Owner(f) == ThirdParty })
	}
	if caller := Caller(stack); i < 0 && caller > 0 && strings.HasPrefix(stack[caller-1].Func, "sync.") {
		i = caller
	}
	return stack[max(i, 0)]
}

// UserFrames returns the user's whole part of a stack, leaf first. Where a server stands in, that
// is the server's part, less the closures at its root, in which it wraps every goroutine alike.
func (p Program) UserFrames(stack []event.Frame) []event.Frame {
	p = p.In(stack)
	own := p.keepUsers(stack)
	for last := len(own) - 1; p.server != "" && last > 0 && (isClosure(own[last].Func) || !within(packageOf(own[last]), p.server)); last-- {
		own = own[:last]
	}
	return own
}

func (p Program) keepUsers(stack []event.Frame) []event.Frame {
	return slices.DeleteFunc(slices.Clone(stack), func(f event.Frame) bool { return p.Owner(f) != User })
}
