package diaghttp

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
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
		method: http.MethodGet, path: "/captures", summary: "List what triggers have saved, and the deaths in the black box, newest first.",
		returns: capture.Listing{}, quick: true,
		handle: func(c *call) error { return c.reply(c.server.listCaptures()) },
	}, {
		method: http.MethodGet, path: "/captures/{id}", summary: "What a capture holds, and what set it off.",
		returns: capture.Capture{}, quick: true,
		handle: func(c *call) error {
			if run := c.server.box.Open(c.pathValue("id")); run != nil {
				run.Close()
				return c.reply(run.Capture)
			}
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
			wasDeath, err := c.server.box.Delete(c.pathValue("id"))
			if !wasDeath {
				err = c.server.captures.Delete(c.pathValue("id"))
			}
			if err != nil {
				return err
			}
			return c.replyEmpty()
		},
	}}
}

// listCaptures lists deaths too. They are outside the quota, and so not in UsedBytes.
func (s *Server) listCaptures() capture.Listing {
	list := s.captures.List()
	for _, death := range s.box.Deaths() {
		list.Captures, list.DeathBytes = append(list.Captures, death), list.DeathBytes+death.Bytes
	}
	slices.SortStableFunc(list.Captures, func(a, b capture.Capture) int { return b.Time.Compare(a.Time) })
	return list
}

// openedCapture is a trigger's capture or a death, which can be read until close is called.
type openedCapture struct {
	capture.Capture
	event.Source
	stored func() io.Reader // nil for a death, which is several files
	close  func()
}

func (s *Server) openCapture(id string) (*openedCapture, error) {
	if run := s.box.Open(id); run != nil {
		return &openedCapture{Capture: run.Capture, Source: run, close: run.Close}, nil
	}
	found, err := s.captures.Get(id)
	if err != nil {
		return nil, err
	}
	if found.Error != "" {
		return nil, errors.New("the capture cannot be read: " + found.Error)
	}
	file, err := s.captures.Open(found.ID)
	if err != nil {
		return nil, err
	}
	return &openedCapture{Capture: found, Source: file, stored: file.Bytes, close: file.Close}, nil
}

func findCapture(c *call) (*source, error) {
	found, err := c.server.openCapture(c.pathValue("id"))
	if err != nil {
		return nil, err
	}
	c.atEnd(found.close)
	src := &source{id: found.ID, end: found.To, Source: found.Source, stored: found.stored}
	if c.given("last") || c.given("from") || c.given("to") {
		// The header has only the end that was planned.
		info, err := event.Scan(c.ctx, found, event.ReadOptions{}, func(*event.Record) {})
		if err != nil {
			return nil, err
		}
		src.end = time.Unix(0, info.End)
	}
	return src, nil
}

// earlierDeath returns the latest death for a live diagnosis to mention, or nil.
func (s *Server) earlierDeath() *model.EarlierDeath {
	if latest := s.box.Latest(); latest != nil {
		return &model.EarlierDeath{Capture: latest.ID, Death: latest.Death}
	}
	return nil
}

// sendStored sends a recording's NetTrace file as it lies.
func (c *call) sendStored(src *source, format *export.Format) error {
	c.describeFile(format, src.id)
	_, err := io.Copy(c.w, src.stored())
	return err
}
