package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Cancellation says why the context of a request, or of one of its calls, ended.
type Cancellation struct {
	Reason     event.CancelReason `json:"reason"`
	Summary    string             `json:"summary"`
	Guess      bool               `json:"guess,omitempty"`
	Call       string             `json:"call,omitempty"`
	Cause      string             `json:"cause,omitempty"`
	MadeAt     *model.Frame       `json:"madeAt,omitempty"`
	CanceledAt *model.Frame       `json:"canceledAt,omitempty"`
	Timeout    time.Duration      `json:"timeoutNs,omitempty"`
}

func cancellationOf(c *model.Cancellation) Cancellation {
	return Cancellation{c.Reason, whyCanceled(c), c.Guess, c.Call, c.Cause, pointer(c.Made), pointer(c.Canceled), c.Timeout}
}

// whyCanceled returns a sentence or two.
func whyCanceled(c *model.Cancellation) string {
	whose := "The request's context"
	if c.Call != "" {
		whose = "The context of " + c.Call + when(c.At.Func != "", ", called in "+c.At.String()+",")
	}
	cause := when(c.Cause != "", fmt.Sprintf(", with the cause %q", c.Cause))
	made := when(c.Made.Func != "", " "+c.Made.String()+" made it.")
	var why string
	switch c.Reason {
	case event.ClientHungUp:
		why = "the client hung up, or its connection was closed."
	case event.HandlerReturned:
		why = "the handler had returned."
	case event.ServerTimeout:
		why = "the server's ReadTimeout or WriteTimeout passed."
	case event.BaseEnded:
		why = "the server's BaseContext did" + cause + "."
	case event.SiblingFailed:
		why = fmt.Sprintf("another goroutine of its errgroup failed with %q.%s", cmp.Or(c.Cause, "context canceled"), made)
	case event.GroupFinished:
		why = "the Wait of its errgroup had returned" + when(c.Canceled.Func != "", ", in "+c.Canceled.String()) + "." + made
	case event.CancelCalled:
		if c.Canceled.Func != "" {
			why = c.Canceled.String() + " cancelled it" + cause + "." + made + " A deferred cancel shows as the line at which its function returns."
		} else {
			why = "the program cancelled it" + cause + when(c.Cause != "", ", as an errgroup does when one of its goroutines fails") + "." + made + " The line that did so is not known."
		}
	case event.ClientTimeout:
		why = "the Timeout of its http.Client passed, after " + words.Duration(c.Left) + "."
	case event.CallerDeadline:
		why = "the deadline that the gRPC client sent passed, after " + words.Duration(c.Timeout) + "." + whatUsedItUp(c)
	case event.TimedOut:
		why = "a timeout" + when(c.Timeout > 0, " of "+words.Duration(c.Timeout)) + " passed" + cause + "." + cmp.Or(made, " The line that set it is not known.") + whatUsedItUp(c)
	default:
		return whose + " ended" + cause + ", and who ended it cannot be told: it was made outside diag.Middleware, or before the recording, or is of a type of its own."
	}
	return whose + " ended" + when(c.Guess, ", probably") + " because " + why
}

func whatUsedItUp(c *model.Cancellation) string {
	var text string
	if c.Call != "" && c.Left == 0 {
		text = " None of it was left for this call."
	} else if c.Call != "" {
		text = " This call took the last " + words.Duration(c.Left) + " of it."
	}
	before := c.Timeout - c.Left
	if c.SpentCalls > 0 {
		text += fmt.Sprintf(" Before that, %s to %s took %s.", words.Count(c.SpentCalls, "call"), c.SpentOn, words.Duration(c.Spent))
	}
	if before > c.Left && c.Spent < before/2 {
		text += " " + words.Duration(before-c.Spent) + " went on other work, which diagpipe explain shows."
	}
	return text
}

var adviceByReason = map[event.CancelReason]string{
	event.ClientHungUp:    "See whether that route is slower than its clients will wait.",
	event.HandlerReturned: "Give work that outlives its request a context from context.WithoutCancel, with a timeout of its own.",
	event.GroupFinished:   "An errgroup's context ends as Wait returns. Use its parent for what comes after.",
	event.SiblingFailed:   "Mend the goroutine that fails first. The others only follow it.",
	event.CancelCalled:    "Unless it means to give up on those calls, cancel only once they, their bodies and their rows are done with.",
}

func (d *draft) canceled(fault rules.Canceled) {
	c := fault.First
	switch {
	case c.Canceled.Func != "":
		d.sayCulprit("cancels a context that is still in use")
	case c.Made.Func != "":
		d.sayCulprit("makes a context that ends while it is in use")
	default:
		d.sayCulprit("uses a context that ends too soon")
	}
	if c.Call == "" {
		d.say("%s to %s ended early.", words.Count(fault.Count, "request"), c.Route)
	} else {
		d.say("%s%s %s cancelled.", words.Count(fault.Count, "call"), when(c.Route != "", " for "+c.Route), cmp.Or(when(fault.Count == 1, "was"), "were"))
	}
	d.Advice = cmp.Or(adviceByReason[c.Reason], "Look at where that context is made. A cause from context.WithCancelCause would be shown here.")
	if fault.IsRace() {
		d.Advice = "Another call from the same line had answered by then. If only the first answer is wanted, all is well. " + d.Advice
	}
	d.Evidence["count"] = fault.Count
	if c.Request != 0 {
		d.Evidence["request"] = c.Request
	}
	d.sayCanceled(c)
}

// sayCanceled adds why a context ended, unless c is nil.
func (d *draft) sayCanceled(c *model.Cancellation) {
	if c == nil {
		return
	}
	d.say("%s", whyCanceled(c))
	d.Evidence["canceled"] = cancellationOf(c)
	if c.Call != "" && c.Left < c.Timeout/2 {
		d.Advice = "Most of the timeout was used up before that call. Make the earlier work quicker, or give the call a timeout of its own."
	}
}
