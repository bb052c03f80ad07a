package diaghttp

import (
	"io"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// source is a recording that routes can read: a session, or a capture.
type source struct {
	id      string
	running bool      // more events may come
	end     time.Time // how far it reaches, which is what last and offsets count back from
	// session is nil for a capture.
	session *session.Session
	event.Source
	// stored, if set, returns the whole recording as the NetTrace file that it already is.
	stored func() io.Reader
}

// onRecordings declares routes below every kind of recording: a path of /trace
// becomes /sessions/{id}/trace, and so on. Their handlers call [call.source].
func onRecordings(routes ...route) []route {
	kinds := []struct {
		path string
		find func(*call) (*source, error)
	}{
		{"/sessions/{id}", findSession},
		{"/captures/{id}", findCapture},
	}
	var all []route
	for _, kind := range kinds {
		for _, rt := range routes {
			rt.path, rt.find = kind.path+rt.path, kind.find
			all = append(all, rt)
		}
	}
	return all
}

// source returns the recording that the request's path names, held until the handler
// returns, so that it can be read in several passes.
func (c *call) source() (*source, error) {
	src, err := c.sourceToReadOnce()
	if err != nil || src.session == nil { // a file stays for as long as it is open
		return src, err
	}
	release, err := src.session.Hold()
	if err != nil {
		return nil, err
	}
	c.atEnd(release)
	return src, nil
}

// sourceToReadOnce is source for a stream or a download. It does not hold a session, since
// its client may be slow: what is evicted meanwhile reaches that client as a Lost record.
func (c *call) sourceToReadOnce() (*source, error) { return c.route.find(c) }

// rangeToReadOnce begins a long response about a range of the recording that the request names.
func (c *call) rangeToReadOnce() (*source, event.Range, error) {
	src, err := c.sourceToReadOnce()
	if err != nil {
		return nil, event.Range{}, err
	}
	span, err := c.timeRange(src.end)
	if err == nil {
		err = c.beginLongResponse(0)
	}
	return src, span, err
}

// forProfile returns src with the samples that were taken for it by other sessions.
func (src *source) forProfile(mode string) *source {
	whole := *src
	if src.session != nil {
		whole.Source = src.session.Samples(mode)
	}
	return &whole
}

// read opens src until the handler returns.
func (c *call) read(src *source, o event.ReadOptions) (event.Reader, error) {
	r, done, err := src.Read(c.ctx, o)
	if err != nil {
		return nil, err
	}
	c.atEnd(done)
	return r, nil
}

func findSession(c *call) (*source, error) {
	sess, err := c.server.store.Get(c.pathValue("id"))
	if err != nil {
		return nil, err
	}
	return sessionSource(sess), nil
}

func sessionSource(sess *session.Session) *source {
	src := &source{id: sess.ID(), running: true, end: sess.Now(), session: sess, Source: sess.Source()}
	if status := sess.Status(); !status.Stopped.IsZero() {
		src.running, src.end = false, status.Stopped
	}
	return src
}
