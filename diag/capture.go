package diag

import (
	"context"
	"errors"
	"io"

	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// Capture is a saved recording, as [WithCaptureHandler] gives it.
type Capture struct {
	// ID is its id under /captures.
	ID string
	// Death says that it is the black box of a process that died, and not a trigger's capture.
	Death bool
	// TraceID is the W3C trace id of the request that set it off, or else of one that a
	// finding is about, or "".
	TraceID string
	// Findings is what /captures/ID/diagnose finds, worst first.
	Findings []Finding

	open func() (io.ReadCloser, error)
}

// Finding is one thing that a diagnosis found wrong. The fields are those of /diagnose.
type Finding struct {
	Kind     string `json:"kind"`
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	Advice   string `json:"advice"`
}

// Open returns the capture as one NetTrace file, which the diagpipe command reads. It may
// be called more than once, and fails once the capture has been removed.
func (c Capture) Open() (io.ReadCloser, error) {
	if c.open == nil {
		return nil, errors.New("diag: this Capture did not come from a capture handler")
	}
	return c.open()
}

// WithCaptureHandler calls handle with each capture and each death, once it is saved. Calls
// come one at a time, on a goroutine of their own, and a panic in one is contained. ctx ends
// after five minutes, or two seconds into [Server.Close]. The option may be given more than once.
//
// An end with no sign of a fault, as by an unhandled SIGTERM, is not handed over.
// A death goes to one of the processes that share its folder. If that one ends before handle
// has returned, another gets it.
func WithCaptureHandler(handle func(ctx context.Context, c Capture)) Option {
	return Option{func(cfg *config.Server) error {
		if handle == nil {
			return errors.New("WithCaptureHandler was given nil; pass a function, or leave the option out")
		}
		cfg.CaptureHandlers = append(cfg.CaptureHandlers, func(ctx context.Context, saved config.Saved) {
			c := Capture{ID: saved.ID, Death: saved.Death, TraceID: saved.TraceID, open: saved.Open}
			for _, f := range saved.Findings {
				c.Findings = append(c.Findings, Finding{f.Kind, string(f.Severity), f.Summary, f.Advice})
			}
			handle(ctx, c)
		})
		return nil
	}}
}
