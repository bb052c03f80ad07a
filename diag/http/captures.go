package diaghttp

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/format/export"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func newCaptures(cfg *config.Server, sessions *session.Store) *capture.Store {
	if cfg.CaptureDir != "" {
		return capture.InFolder(sessions.Limit(), cfg.CaptureDir, cfg.CaptureQuota)
	}
	// Sessions keep most of the memory, or captures would starve the rules that make them.
	quota := sessions.Memory().Limit / 4
	if cfg.CaptureQuota != 0 {
		quota = min(quota, cfg.CaptureQuota)
	}
	return capture.InMemory(sessions.Limit(), sessions, quota)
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
	file, err := captures.Open(found.ID)
	if err != nil {
		return nil, err
	}
	c.atEnd(file.Close)
	src := &source{id: found.ID, end: found.To, Source: file, stored: file.Bytes}
	if c.given("last") || c.given("from") || c.given("to") {
		// The header has only the end that was planned.
		info, err := file.Describe(c.ctx)
		if err != nil {
			return nil, err
		}
		src.end = time.Unix(0, info.End)
	}
	return src, nil
}

// sendStored sends a recording's NetTrace file as it lies.
func (c *call) sendStored(src *source, format *export.Format) error {
	c.describeFile(format, src.id)
	_, err := io.Copy(c.w, src.stored())
	return err
}
