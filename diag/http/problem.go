package diaghttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// problem is the body of an error, as RFC 9457 lays it out.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"` // the cause and the remedy
}

const (
	problemType = "application/problem+json"

	statusClientLeft = 499 // as nginx logs it
)

// statusError is an error that only HTTP can have, so that no fault.Kind fits it.
type statusError struct {
	status int
	error
}

func statusErrorf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	switch fault.KindOf(err) {
	case fault.Invalid:
		return http.StatusBadRequest
	case fault.NotFound:
		return http.StatusNotFound
	case fault.Gone:
		return http.StatusGone
	case fault.Conflict:
		return http.StatusConflict
	case fault.Limit:
		return http.StatusTooManyRequests
	case fault.TooLarge:
		return http.StatusRequestEntityTooLarge
	case fault.Unavailable:
		return http.StatusNotImplemented
	default:
		return http.StatusInternalServerError
	}
}

// fail tells the client of err. It is the one place that does.
func (c *call) fail(err error) {
	if c.w.begun {
		c.w.breakOff()
		return
	}
	switch cause := context.Cause(c.ctx); {
	case errors.Is(cause, context.Canceled):
		// Nobody will read this, but the host's logs and alarms should not count a 500.
		err = statusErrorf(statusClientLeft, "the request was cancelled")
	case errors.Is(cause, context.DeadlineExceeded):
		err = statusErrorf(http.StatusServiceUnavailable, "the host's middleware set a deadline that has passed; ask for less, or mount diag outside it")
	case cause != nil:
		err = cause
	}
	status, h := statusOf(err), c.w.Header()
	h.Del("Content-Disposition")
	h.Del("Content-Length")
	switch status {
	case http.StatusUnauthorized:
		// A browser keeps a Basic challenge from the page's script, which could then not say that its token is out of date.
		if c.r.Header.Get("X-Requested-With") != "diagpipe" {
			h.Add("WWW-Authenticate", `Basic realm="diagpipe", charset="UTF-8"`)
		}
		h.Add("WWW-Authenticate", `Bearer realm="diagpipe"`)
	case http.StatusTooManyRequests:
		h.Set("Retry-After", "5")
	}
	if c.browserWantsPage() {
		c.sendRefusalPage(status, err)
		return
	}
	if !c.wantsPprof {
		h.Set("Content-Type", problemType)
		_ = c.encode(status, problem{http.StatusText(status), status, err.Error()})
		return
	}
	// This is the only form of error that go tool pprof shows to its user.
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("X-Go-Pprof", "1")
	c.w.WriteHeader(status)
	_, _ = io.WriteString(c.w, err.Error()+"\n")
}
