package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file puts one step into words.

// did says what a step did, and where unless that is the place already named.
func (s *step) did(named Frame) string { return s.phrase(named, "") }

// didFor is did with the time that it took.
func (s *step) didFor(named Frame) string { return s.phrase(named, " "+words.Duration(s.total)) }

func (s *step) phrase(named Frame, took string) string {
	text := s.deed
	if text == "" {
		text = s.plainDeed(named, took)
	}
	if s.because != "" {
		text += ": " + s.because
	}
	return text
}

func (s *step) plainDeed(named Frame, took string) string {
	in := ""
	if s.at.Func != "" && s.at.Func != named.Func {
		in = " in " + s.at.String()
	}
	switch s.kind {
	case Running:
		if s.via.Func != "" {
			in += ", under " + s.via.String()
		}
		return "ran on a CPU" + in
	case Runnable:
		return "waited" + took + " for a CPU"
	case GC:
		return "was held up by the garbage collector"
	case Sleep:
		return "slept" + took + in + s.inLibrary()
	case Syscall:
		return "was in a system call" + s.under() + in
	case Timeout:
		return "waited" + took + in + " until " + s.deadline()
	case Network, Call:
		return "waited" + took + " for " + s.object() + s.origin() + s.outcome()
	case Pool:
		if s.library() != "" {
			return "waited" + took + " for " + s.object() + s.origin()
		}
	}
	return "waited" + took + in + " for " + s.object()
}

// object names what a step waited for.
func (s *step) object() string {
	called := s.stack.called
	switch {
	case s.kind == Lock && strings.Contains(called, "RWMutex"):
		return "an RWMutex"
	case s.kind == Lock && frames.IsRuntime(called):
		return "a mutex"
	case s.kind == Lock:
		return "a mutex" + s.under()
	case s.state == frames.Coroutine:
		return "an iterator that it pulls from"
	case s.kind == Child:
		return "a goroutine that it started"
	case isRemote(s.kind):
		return s.remoteObject()
	case s.kind == Pool:
		return s.poolObject()
	case s.stack.has(frames.SingleFlight) || s.ender.has(frames.SingleFlight):
		return "a singleflight call"
	case s.state == frames.Sync:
		return "other goroutines" + s.under()
	case s.state == frames.Send:
		return "room on a channel" + s.inLibrary()
	}
	return "a channel" + s.inLibrary()
}

func (s *step) remoteObject() string {
	var text string
	switch http := s.stack.has(frames.HTTPCall); {
	case s.stack.has(frames.Responding) && s.call == nil:
		return "its client" + s.under()
	case s.call != nil && (http && s.call.group.count == 0 || s.call.group.isHTTP() || s.system() == frames.SystemHTTP):
		text = "the outbound call " + words.Clip(s.call.name)
	case s.call != nil && s.isRPC():
		text = "the " + s.system() + " call " + s.operation()
	case s.call != nil && s.system() == "":
		text = "the call " + s.operation()
	case s.call != nil:
		text = s.peer() + " to run " + s.operation()
	case http && s.stack.library.System == frames.SystemHTTP:
		text = "an outbound HTTP call" + s.inLibrary()
	case s.isRPC():
		text = "a " + s.system() + " call" + s.under()
	default:
		text = s.peer()
	}
	if s.stack.has(frames.Dial) {
		return "a connection for " + text
	}
	if s.roundTrips > 1 && s.call != nil {
		text += fmt.Sprintf(" (%d calls, the longest %s)", s.roundTrips, words.Duration(s.call.length()))
	} else if s.roundTrips > 2 {
		text += fmt.Sprintf(" in %d round trips", s.roundTrips)
	}
	return text
}

func (s *step) poolObject() string {
	system := s.system()
	switch {
	case system == frames.SystemSQL:
		return "a connection from the database/sql pool"
	case system != "":
		return fmt.Sprintf("a %s connection from the %s pool", system, cmp.Or(s.library(), "connection"))
	case s.call != nil:
		return "a free slot of the pool " + words.Clip(s.call.name)
	case frames.IsRuntime(s.stack.called):
		return "a channel that other requests use as a pool"
	}
	return "a free slot of a pool" + s.under()
}

func (s *step) library() string {
	if s.call != nil {
		return cmp.Or(s.stack.library.Name, s.call.group.stack.library.Name)
	}
	return s.stack.library.Name
}

func (s *step) system() string {
	if s.call != nil {
		return cmp.Or(s.knownSystem, s.call.group.work.System, s.stack.library.System)
	}
	return cmp.Or(s.knownSystem, s.stack.library.System)
}

func (s *step) isRPC() bool { return s.system() == frames.SystemGRPC }

// peer names what is at the other end of a remote wait, and the library that leads there.
func (s *step) peer() string {
	switch library, system := s.library(), s.system(); {
	case system == frames.SystemHTTP:
		return "an HTTP server" + s.inLibrary()
	case system == frames.SystemGRPC:
		return "a gRPC server" + s.under()
	case system != "" && library != "":
		return system + " (" + library + ")"
	case system != "":
		return system
	case library != "":
		return "the server behind " + library + s.under()
	}
	return "the network" + s.under()
}

func (s *step) operation() string {
	return "`" + words.Clip(strings.Join(strings.Fields(s.call.name), " ")) + "`"
}

// origin says where in the user's code a call was made.
func (s *step) origin() string {
	if s.at.Func == "" {
		return ""
	}
	if s.call != nil && s.call.group.stack.place == s.at {
		return ", from " + callChain(s.at, s.call.group.stack.callers)
	}
	return ", from " + callChain(s.at, s.stack.callers)
}

// callChain names a frame and its callers, since the innermost is often a shared helper.
func callChain(at Frame, callers []Frame) string {
	text, previous := at.String(), at
	for _, caller := range callers {
		// A closure's caller is often no more than the wrapper that every handler has.
		if !strings.Contains(caller.Func, ".func") && caller.Func != previous.Func {
			text, previous = text+", called by "+caller.String(), caller
		}
	}
	return text
}

// under names the library call that a wait was in.
func (s *step) under() string {
	if called := s.stack.called; called != "" && !strings.HasPrefix(called, "runtime.") {
		return " (" + frames.Short(called) + ")"
	}
	return ""
}

// inLibrary names the library that a wait was in, unless the sentence implies it.
func (s *step) inLibrary() string {
	if library := s.stack.library; library.Name != "" && library.Module != "net/http" {
		return " (" + library.Name + ")"
	}
	return ""
}

func (s *step) deadline() string {
	switch {
	case s.waker == nil:
		return "a timer ended the wait, as a timeout does"
	case s.ender.has(frames.Deadline):
		return "its context's timeout expired"
	case s.ender.has(frames.HangUp):
		return "the client hung up"
	}
	return "its context was canceled"
}

// outcome says how a call ended.
func (s *step) outcome() string {
	switch {
	case s.because != "":
	case s.ender.has(frames.Cancel) && s.ender.has(frames.Deadline|frames.HangUp):
		return ", until " + s.deadline()
	case s.call == nil:
	case s.call.failure != "":
		return "; it failed: " + s.call.failure
	case s.call.status != 0:
		return fmt.Sprintf("; it answered %d", s.call.status)
	}
	return ""
}

// waitingFor says what a goroutine at a stack is waiting for, after a comma, or is "".
func waitingFor(kind Kind, at *stack) string {
	s := &step{kind: kind, stack: at, ender: emptyStack}
	switch {
	case !hasPlace(kind) || kind == "" || kind == Syscall:
		return ""
	case kind == Sleep:
		return ", sleeping"
	case at.pool:
		s.kind = Pool
	case kind == Channel && at.remote():
		s.kind = Network
	}
	return ", waiting for " + s.object()
}

func label(r *Request) string {
	text := fmt.Sprintf("%s #%d", words.Clip(r.Name), r.ID)
	if r.Service != "" {
		text += " on " + r.Service
	}
	return text
}

// sentence turns an error's text into one.
func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	return string(unicode.ToUpper(first)) + s[size:] + "."
}

// lastName returns a function's own name, without its package, receiver and closures.
func lastName(function string) string {
	function, _, _ = strings.Cut(function, ".func")
	return function[strings.LastIndexByte(function, '.')+1:]
}

// mentions reports whether an identifier or a path has one of some lower-case words in it.
func mentions(name string, wanted []string) bool {
	return slices.ContainsFunc(wordOfName().FindAllString(name, -1), func(word string) bool {
		return slices.Contains(wanted, strings.ToLower(word))
	})
}

var wordOfName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Z]?[a-z]+`) })
