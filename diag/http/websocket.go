package diaghttp

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// socket is one WebSocket. Three goroutines share it:
//
//   - The handler's writes the messages, then the close frame, and waits for the others.
//   - The reader takes what the client sends. That is what answers its pings, sees its
//     pongs and notices that it has left.
//   - The pinger keeps proxies from closing a quiet stream, and gives the reader
//     something to miss when the client is dead.
//
// Whichever fails first cancels the call, which ends the other two.
type socket struct {
	conn   *websocket.Conn
	timing timing
}

// serveWebSocket upgrades the connection, and sends each Write of produce as a text message.
func (c *call) serveWebSocket(produce func(io.Writer) error) error {
	conn, err := c.upgrade()
	if err != nil {
		return err
	}
	s := &socket{conn: conn, timing: c.server.timing}
	var others sync.WaitGroup
	defer func() {
		c.cancel(nil)
		_ = conn.Close()
		others.Wait()
	}()

	clientDone := make(chan struct{})
	others.Go(func() {
		_ = fault.Contain("a WebSocket's reader", s.readUntilClosed)
		close(clientDone)
		c.cancel(nil)
		_ = conn.NetConn().SetWriteDeadline(time.Unix(1, 0)) // frees a write that is blocked
	})
	others.Go(func() { _ = fault.Contain("a WebSocket's pinger", func() { s.ping(c.ctx.Done()) }) })

	code, reason := websocket.CloseNormalClosure, ""
	if err := produce(s); err != nil {
		code, reason = websocket.CloseInternalServerErr, err.Error()
		if c.ctx.Err() != nil {
			code, reason = websocket.CloseGoingAway, "the server is going away"
		}
	}
	s.close(code, reason, clientDone)
	return nil
}

func (c *call) upgrade() (*websocket.Conn, error) {
	status := http.StatusInternalServerError
	upgrader := websocket.Upgrader{
		HandshakeTimeout: c.server.timing.stall,
		CheckOrigin:      func(*http.Request) bool { return true }, // the guard has done it, and knows of proxies
		Error:            func(_ http.ResponseWriter, _ *http.Request, s int, _ error) { status = s },
	}
	conn, err := upgrader.Upgrade(c.w, c.r, nil)
	if _, refused := errors.AsType[websocket.HandshakeError](err); !refused {
		return conn, err
	}
	if status == http.StatusInternalServerError {
		return nil, fault.Unavailable.Errorf("a WebSocket needs the connection, and the host's ResponseWriter cannot be hijacked; read the same address as NDJSON, or %s", unwrapRemedy)
	}
	c.w.Header().Set("Sec-WebSocket-Version", "13")
	return nil, statusErrorf(status, "%w; mend the handshake, or read the same address as NDJSON", err)
}

func (s *socket) Write(lines []byte) (int, error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(s.timing.stall))
	if err := s.conn.WriteMessage(websocket.TextMessage, lines); err != nil {
		return 0, err
	}
	return len(lines), nil
}

func (s *socket) readUntilClosed() {
	// A ping queues behind data, so a slow client is allowed as long for its pong as for a write.
	alive := func(string) error { return s.conn.SetReadDeadline(time.Now().Add(s.timing.ping + s.timing.stall)) }
	s.conn.SetReadLimit(maxMessageBytes)
	s.conn.SetPongHandler(alive)
	for alive("") == nil {
		if _, _, err := s.conn.ReadMessage(); err != nil {
			return
		}
	}
}

func (s *socket) ping(done <-chan struct{}) {
	ticker := time.NewTicker(s.timing.ping)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			// A failure here is one for the reader or the writer too, and they act on it.
			_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(s.timing.stall))
		}
	}
}

// close sends the close frame and waits for the client's. Closing the connection any
// sooner could reset it, and lose the last messages on their way.
func (s *socket) close(code int, reason string, clientDone <-chan struct{}) {
	select {
	case <-clientDone:
		return
	default:
	}
	const room = 123 // in a control frame, after the code
	frame := websocket.FormatCloseMessage(code, strings.ToValidUTF8(reason[:min(len(reason), room)], ""))
	if s.conn.WriteControl(websocket.CloseMessage, frame, time.Now().Add(s.timing.stall)) != nil {
		return
	}
	timer := time.NewTimer(s.timing.ping)
	defer timer.Stop()
	select {
	case <-clientDone:
	case <-timer.C:
	}
}
