package diaghttp

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/export"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func newCaptures(cfg *config.Server, sessions *session.Store) *capture.Store {
	if cfg.CaptureDir != "" {
		return capture.InFolder(sessions, cfg.CaptureDir, cfg.CaptureQuota)
	}
	// Sessions keep most of the memory, or captures would starve the rules that make them.
	quota := sessions.Memory().Limit / 4
	if cfg.CaptureQuota != 0 {
		quota = min(quota, cfg.CaptureQuota)
	}
	return capture.InMemory(sessions, quota)
}

func captureRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/captures", summary: "List what triggers have saved, newest first.",
		returns: capture.Listing{}, quick: true,
		handle: func(c *call) error { return c.reply(c.server.captures.List()) },
	}, {
		method: http.MethodGet, path: "/captures/{id}", summary: "What a capture holds, and what set it off.",
		returns: capture.Capture{}, quick: true,
		handle: func(c *call) error {
			found, err := c.server.captures.Get(c.pathValue("id"))
			if err != nil {
				return err
			}
			return c.reply(found)
		},
	}, {
		method: http.MethodDelete, path: "/captures/{id}", summary: "Delete a capture.",
		status: http.StatusNoContent,
		handle: func(c *call) error {
			if err := c.server.captures.Delete(c.pathValue("id")); err != nil {
				return err
			}
			return c.replyEmpty()
		},
	}}
}

func findCapture(c *call) (*source, error) {
	captures := c.server.captures
	found, err := captures.Get(c.pathValue("id"))
	if err != nil {
		return nil, err
	}
	if found.Error != "" {
		return nil, errors.New("the capture cannot be read: " + found.Error)
	}
	return &source{
		id: found.ID, end: found.To,
		Source: event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
			return captures.Read(ctx, found.ID, o)
		}),
		stored: func() (io.ReadCloser, error) { return captures.Open(found.ID) },
	}, nil
}

// sendStored sends a recording's NetTrace file as it lies.
func (c *call) sendStored(src *source, format *export.Format) error {
	file, err := src.stored()
	if err != nil {
		return err
	}
	defer file.Close()
	c.describeFile(format, src.id)
	_, err = io.Copy(c.w, file)
	return err
}
