package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// step puts what one goroutine did into words.
type step struct {
	*model.Step
	// deed, if set, is what it did, as in "ran a query 200 times".
	deed string
	// because, if set, is a clause that says why it had to wait.
	because     string
	knownSystem string // what it waited for, where that is known better than its stack says
}

// did says what a step did, and where.
func did(s *model.Step) string { return step{Step: s}.did(model.Frame{}) }

// did says what a step did, and where unless that is the place already named.
func (s step) did(named model.Frame) string { return s.phrase(named, "") }

// didFor is did with the time that it took.
func (s step) didFor(named model.Frame) string { return s.phrase(named, " "+words.Duration(s.Total)) }

func (s step) phrase(named model.Frame, took string) string {
	text := s.deed
	if text == "" {
		text = s.plainDeed(named, took)
	}
	if s.because != "" {
		text += ": " + s.because
	}
	return text
}

func (s step) plainDeed(named model.Frame, took string) string {
	in := ""
	if s.At.Func != "" && s.At.Func != named.Func {
		in = " in " + s.At.String()
	}
	switch s.Kind {
	case model.Running:
		if s.Via.Func != "" {
			in += ", under " + s.Via.String()
		}
		return "ran on a CPU" + in
	case model.Runnable:
		return "waited" + took + " for a CPU"
	case model.GC:
		return "was held up by the garbage collector"
	case model.Sleep:
		return "slept" + took + in + s.inLibrary()
	case model.Syscall:
		return "was in a system call" + s.under() + in
	case model.Timeout:
		return "waited" + took + in + " until " + s.deadline()
	case model.Network, model.InCall:
		return "waited" + took + " for " + s.object() + s.origin() + s.outcome()
	case model.Pool:
		if s.Library() != "" {
			return "waited" + took + " for " + s.object() + s.origin()
		}
	}
	return "waited" + took + in + " for " + s.object()
}

// object names what a step waited for.
func (s step) object() string {
	called := s.Stack.Called
	switch {
	case s.Kind == model.Lock && s.Stack.LockOwner() == frames.Ours:
		return "a mutex of diagpipe's own"
	case s.Kind == model.Lock && strings.Contains(called, "RWMutex"):
		return "an RWMutex"
	case s.Kind == model.Lock && frames.IsRuntime(called):
		return "a mutex"
	case s.Kind == model.Lock:
		return "a mutex" + s.under()
	case s.State == frames.Coroutine:
		return "an iterator that it pulls from"
	case s.Kind == model.Child:
		return "a goroutine that it started"
	case s.Kind.IsRemote():
		return s.remoteObject()
	case s.Kind == model.Pool:
		return s.poolObject()
	case s.Stack.Has(frames.SingleFlight) || s.Ender.Has(frames.SingleFlight):
		return "a singleflight call"
	case s.State == frames.Sync:
		return "other goroutines" + s.under()
	case s.State == frames.Send:
		return "room on a channel" + s.inLibrary()
	}
	return "a channel" + s.inLibrary()
}

func (s step) remoteObject() string {
	var text string
	switch http := s.Stack.Has(frames.HTTPCall); {
	case s.Stack.Has(frames.Responding) && s.Call == nil:
		return "its client" + s.under()
	case s.Call != nil && (http && s.Call.Group.Count == 0 || s.Call.Group.IsHTTP() || s.system() == frames.SystemHTTP):
		text = "the outbound call " + words.Clip(s.Call.Name)
	case s.Call != nil && s.isRPC():
		text = "the " + s.system() + " call " + s.operation()
	case s.Call != nil && s.system() == "":
		text = "the call " + s.operation()
	case s.Call != nil:
		text = s.peer() + " to run " + s.operation()
	case http && s.Stack.Library.System == frames.SystemHTTP:
		text = "an outbound HTTP call" + s.inLibrary()
	case s.isRPC():
		text = "a " + s.system() + " call" + s.under()
	default:
		text = s.peer()
	}
	if s.Stack.Has(frames.Dial) {
		return "a connection for " + text
	}
	if s.RoundTrips > 1 && s.Call != nil {
		text += fmt.Sprintf(" (%d calls, the longest %s)", s.RoundTrips, words.Duration(s.Call.Length()))
	} else if s.RoundTrips > 2 {
		text += fmt.Sprintf(" in %d round trips", s.RoundTrips)
	}
	return text
}

func (s step) poolObject() string {
	system := s.system()
	switch {
	case system == frames.SystemSQL:
		return "a connection from the database/sql pool"
	case system != "":
		return fmt.Sprintf("a %s connection from the %s pool", system, cmp.Or(s.Library(), "connection"))
	case s.Call != nil:
		return "a free slot of the pool " + words.Clip(s.Call.Name)
	case frames.IsRuntime(s.Stack.Called):
		return "a channel that other requests use as a pool"
	}
	return "a free slot of a pool" + s.under()
}

func (s step) system() string { return cmp.Or(s.knownSystem, s.System()) }

func (s step) isRPC() bool { return s.system() == frames.SystemGRPC }

// peer names what is at the other end of a remote wait, and the library that leads there.
func (s step) peer() string {
	switch library, system := s.Library(), s.system(); {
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

func (s step) operation() string { return operationOf(s.Call) }

func operationOf(c *model.Call) string {
	return "`" + words.Clip(strings.Join(strings.Fields(c.Name), " ")) + "`"
}

// origin says where in the user's code a call was made.
func (s step) origin() string {
	if s.At.Func == "" {
		return ""
	}
	if s.Call != nil && s.Call.Group.Stack.Place == s.At {
		return ", from " + callChain(s.At, s.Call.Group.Stack.Callers)
	}
	return ", from " + callChain(s.At, s.Stack.Callers)
}

// callChain names a frame and its callers, since the innermost is often a shared helper.
func callChain(at model.Frame, callers []model.Frame) string {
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
func (s step) under() string {
	if called := s.Stack.Called; called != "" && !strings.HasPrefix(called, "runtime.") {
		return " (" + frames.Short(called) + ")"
	}
	return ""
}

// inLibrary names the library that a wait was in, unless the sentence implies it.
func (s step) inLibrary() string {
	if library := s.Stack.Library; library.Name != "" && library.Module != "net/http" {
		return " (" + library.Name + ")"
	}
	return ""
}

func (s step) deadline() string {
	switch {
	case !s.Woken:
		return "a timer ended the wait, as a timeout does"
	case s.Ender.Has(frames.Deadline):
		return "its context's timeout expired"
	case s.Ender.Has(frames.HangUp):
		return "the client hung up"
	}
	return "its context was canceled"
}

// outcome says how a call ended.
func (s step) outcome() string {
	switch {
	case s.because != "":
	case s.Ender.Has(frames.Cancel) && s.Ender.Has(frames.Deadline|frames.HangUp):
		return ", until " + s.deadline()
	case s.Call == nil:
	case s.Call.Failure != "":
		return "; it failed: " + s.Call.Failure
	case s.Call.Status != 0:
		return fmt.Sprintf("; it answered %d", s.Call.Status)
	}
	return ""
}

// waitingFor says what a goroutine at a stack is waiting for, after a comma, or is "".
func waitingFor(kind model.Kind, at *model.Stack) string {
	s := step{Step: &model.Step{Kind: kind, Stack: at, Ender: model.NoStack}}
	switch {
	case !kind.HasPlace() || kind == "" || kind == model.Syscall:
		return ""
	case kind == model.Sleep:
		return ", sleeping"
	case at.AtPool:
		s.Kind = model.Pool
	case kind == model.Channel && at.IsRemote():
		s.Kind = model.Network
	}
	return ", waiting for " + s.object()
}
