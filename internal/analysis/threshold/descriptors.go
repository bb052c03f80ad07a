package threshold

import "time"

// Descriptors and connections. [ConnectionLeak] is for growth that no line accounts for.
const (
	// ProvenLeak is more bodies or connections left open than slow callers account for.
	ProvenLeak = 8
	// PlacedLeak is more than a program opens for good, from one line that runs for each request or call.
	PlacedLeak = 20
	// LongLeak is so many from such a line that growth by ProvenLeak is enough.
	LongLeak = 100
	// GoroutinesPerConnection is more than any client keeps for one.
	GoroutinesPerConnection = 8
	// SoonOutOfDescriptors is sooner than idle clients time out and pools stop filling.
	SoonOutOfDescriptors = time.Minute

	// ChurnPerSecond is more new connections than health checks and the renewal of a pool make.
	ChurnPerSecond = 10
	// ChurnWatch is the least time that this rate is taken over, so that one burst falls short.
	ChurnWatch = 3 * time.Second
	// ChurnActive is the share of the time in which a line must connect, for that to be no burst.
	ChurnActive = 0.75
	// ChurnShare of its calls is more than a pool that works has to connect for.
	ChurnShare = 0.2
	// ClearPeer is the share of a line's connections that must lead to one peer. The rest were
	// made at the same moment by other lines.
	ClearPeer = 0.7
)
