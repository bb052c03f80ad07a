package event

import "time"

// ContextProvider writes a [Cancellation] just before the record of the request or call that it is
// about, with the same activity. A session that takes requests or calls gets these unasked.
const ContextProvider = "go.context"

// CancelReason says why a context ended. Its values are stored in files.
type CancelReason string

// The reasons.
const (
	ClientHungUp    CancelReason = "client-hung-up" // or the server closed the connection
	HandlerReturned CancelReason = "handler-returned"
	CancelCalled    CancelReason = "cancel-called"
	SiblingFailed   CancelReason = "sibling-failed" // in an errgroup
	GroupFinished   CancelReason = "group-finished" // an errgroup's Wait had returned
	TimedOut        CancelReason = "timeout"
	ClientTimeout   CancelReason = "client-timeout"  // the Timeout of an http.Client
	CallerDeadline  CancelReason = "caller-deadline" // the one that a gRPC client sent
	ServerTimeout   CancelReason = "server-timeout"  // the ReadTimeout or WriteTimeout of an http.Server
	BaseEnded       CancelReason = "base-context"    // that of an http.Server
	UnknownReason   CancelReason = "unknown"
)

// Cancellation says which context ended first, of those that a request or a call ran under, and why.
// The tags name the record's fields.
type Cancellation struct {
	Reason CancelReason `diag:"reason"`
	// Guess says that the evidence fits the reason, and does not prove it.
	Guess bool `diag:"guess"`
	// Cause is the text of context.Cause, if that is more than the context's error.
	Cause string `diag:"cause"`
	// Call names the call, and is "" if this is about the request itself. Route names the request, if there is one.
	Call    string `diag:"call"`
	Route   string `diag:"route"`
	Request uint64 `diag:"request"`
	// Early says that the context ended before the call began, or that the call's own goroutine
	// cancelled it. So this was not done to interrupt the call.
	Early bool `diag:"early"`

	// These are the lines that made and cancelled the context, where they are known.
	MadeFunc     string `diag:"madeFunc"`
	MadeFile     string `diag:"madeFile"`
	MadeLine     int64  `diag:"madeLine"`
	CanceledFunc string `diag:"canceledFunc"`
	CanceledFile string `diag:"canceledFile"`
	CanceledLine int64  `diag:"canceledLine"`

	// Timeout is the whole of a timeout, or 0 if that is not known. Left is what remained as the call began.
	Timeout time.Duration `diag:"timeout"`
	Left    time.Duration `diag:"left"`
	// SpentOn names the earlier calls that took the most of the timeout, if any did.
	SpentOn    string        `diag:"spentOn"`
	SpentCalls int64         `diag:"spentCalls"`
	Spent      time.Duration `diag:"spent"`
}

// Cancellation reads a record of [ContextProvider].
func (r *Record) Cancellation() Cancellation {
	text := r.TextField
	flag := func(name string) bool { return r.IntField(name, KindBool) != 0 }
	number := func(name string) int64 { return r.IntField(name, KindInt64) }
	length := func(name string) time.Duration { return time.Duration(r.IntField(name, KindDuration)) }
	return Cancellation{
		Reason: CancelReason(text("reason")), Guess: flag("guess"), Cause: text("cause"),
		Call: text("call"), Route: text("route"), Request: uint64(r.IntField("request", KindUint64)), Early: flag("early"),
		MadeFunc: text("madeFunc"), MadeFile: text("madeFile"), MadeLine: number("madeLine"),
		CanceledFunc: text("canceledFunc"), CanceledFile: text("canceledFile"), CanceledLine: number("canceledLine"),
		Timeout: length("timeout"), Left: length("left"), SpentOn: text("spentOn"), SpentCalls: number("spentCalls"), Spent: length("spent"),
	}
}
