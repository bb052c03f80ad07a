package diaghttp

import "time"

// The limits of the HTTP layer. docs/limits.md states them, and /info reports them.
const (
	maxInputBytes = 64 << 10 // of a body, and of a query
	maxTextBytes  = 1 << 10  // of a name, a filter or any other free text
	bodyTimeout   = 10 * time.Second
	// headerWait is the longest that the headers of a profile wait for its body.
	headerWait = 45 * time.Second

	// maxStreams bounds the requests that are held open: four for each session.
	maxStreams = 256
	// maxExports bounds the recordings that are being converted at once.
	maxExports = 4
	// streamBytes is what a stream takes before any table: its buffers, and its cursor's.
	streamBytes = 192 << 10

	maxHz = 10_000

	// maxMessageBytes bounds a WebSocket message from a client, which has nothing to say.
	maxMessageBytes = 1 << 10
)

// timing holds the waits of a connection, so that tests can shorten them.
type timing struct {
	stall time.Duration // a client that takes nothing for this long is cut off
	ping  time.Duration // between a WebSocket's pings
	turn  time.Duration // an export waits this long for another to finish
	grace time.Duration // for responses to finish once the server is going away
	leave time.Duration // for handlers to return once they have been interrupted
}

func defaultTiming() timing {
	return timing{stall: time.Minute, ping: 20 * time.Second, turn: 3 * time.Second, grace: time.Second, leave: 10 * time.Second}
}
