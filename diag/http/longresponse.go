package diaghttp

import (
	"cmp"
	"context"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// reasonShutdown is why a session stops when its request's http.Server shuts down.
const reasonShutdown = "shutdown"

const unwrapRemedy = "give the middleware's ResponseWriter an Unwrap method, mount diag outside that middleware, or serve diag.New on a port of its own"

// beginLongResponse readies a request that will take about d, or write much; 0 is no set time.
// It lifts the host's read and write timeouts, cuts off a client that stalls, and
// counts the request as a stream. If the host would end the request sooner whatever
// we do, the error says so, before any work has started.
//
// The handler must return soon after c.ctx ends.
func (c *call) beginLongResponse(d time.Duration) error {
	if !c.long {
		if err := c.server.admitStream(c); err != nil {
			return err
		}
		// A stream that finds no room goes on all the same: maxStreams bounds those.
		_ = c.cacheMemory().Reserve(streamBytes)
	}
	if deadline, ok := c.ctx.Deadline(); ok && d >= time.Until(deadline) {
		return fault.Unavailable.Errorf("the host's middleware, such as http.TimeoutHandler, ends this request in %s; "+
			"ask for less, use POST /sessions, or mount diag outside that middleware", time.Until(deadline).Round(time.Millisecond))
	}
	if !c.w.pace() && c.host != nil && c.host.WriteTimeout > 0 && d >= c.host.WriteTimeout {
		return fault.Unavailable.Errorf("the host's WriteTimeout of %s would end this request, and its middleware hides the means to lift it; ask for less, or %s",
			c.host.WriteTimeout, unwrapRemedy)
	}
	return nil
}

func (s *Server) admitStream(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || c.host != nil && isShuttingDown(c.host) {
		return errGoingAway()
	}
	if s.streams >= maxStreams {
		return fault.Limit.Errorf("this server is at its limit of %d open streams, traces and downloads; close one and try again", maxStreams)
	}
	s.streams++
	c.long = true
	return nil
}

// stream readies a response that is sent as it is made. live says that it is of no
// use unless each piece goes out at once. Call it before starting anything.
func (c *call) stream(live bool) error {
	// Without Flush, bytes still leave as buffers fill. TimeoutHandler, which shows by its
	// deadline, is different: it keeps the whole response in memory.
	_, timed := c.ctx.Deadline()
	switch {
	case c.w.canFlush():
	case timed:
		return fault.Unavailable.Errorf("the host's ResponseWriter cannot stream, as under http.TimeoutHandler; " +
			"use POST /sessions and then fetch its /trace, or mount diag outside that middleware")
	case live:
		return fault.Unavailable.Errorf("the host's middleware hides the ResponseWriter's Flush, so it cannot stream; poll with follow=false, or %s", unwrapRemedy)
	}
	// nginx and gzip middleware would otherwise hold lines back.
	c.w.Header().Set("X-Accel-Buffering", "no")
	c.w.Header().Set("Content-Encoding", "identity")
	return nil
}

// record begins a long response and starts a session that is kept until the handler
// returns. If the server goes away first the session is stopped, so a handler that
// reads it to its end still gives a whole result.
func (c *call) record(cfg session.Config) (*session.Session, error) {
	const forever = 1<<63 - 1
	if err := c.beginLongResponse(cmp.Or(cfg.Duration, forever)); err != nil {
		return nil, err
	}
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	cfg.ForRequest = true
	sess, err := c.server.store.Start(cfg)
	if err != nil {
		return nil, err
	}
	c.atEnd(sess.Delete)
	c.w.Header().Set("X-Diag-Session", sess.ID())

	c.mu.Lock()
	c.sessions = append(c.sessions, sess)
	ending := c.ending
	c.mu.Unlock()
	if c.server.isClosed() { // Close may have stopped the sessions while this one was starting
		ending = session.ReasonClosed
	}
	if ending != "" {
		sess.Stop(ending)
	}
	return sess, nil
}

// sendHeadersEarly sends the headers now if the body will take about d, and go tool pprof
// could give up before that: it waits 65 s for them, unless seconds is a plain number.
// Otherwise they wait, so that a failure can still have a status. 0 is no set time.
func (c *call) sendHeadersEarly(d time.Duration) error {
	if !c.wantsPprof || d != 0 && d <= headerWait {
		return nil
	}
	return c.w.Flush()
}

// sleep waits for d. It returns an error if the request ends first.
func (c *call) sleep(d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// markEndless says that the call follows a session which a shutdown will not end.
func (c *call) markEndless() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endless = true
	if c.ending != "" {
		c.cancel(errGoingAway())
	}
}

// windDown asks the call to finish with what it has.
func (c *call) windDown(reason string) {
	c.mu.Lock()
	c.ending = reason
	sessions := c.sessions
	if c.endless {
		c.cancel(errGoingAway())
	}
	c.mu.Unlock()
	for _, sess := range sessions {
		sess.Stop(reason)
	}
}

// interrupt makes the handler return, whatever its client does.
func (c *call) interrupt() {
	c.cancel(errGoingAway())
	c.w.interrupt()
}
