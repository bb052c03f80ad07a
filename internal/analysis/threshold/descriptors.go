package threshold

import "time"

// Descriptors and connections. [ConnectionLeak] is for growth that no line accounts for.
const (
	// DescriptorGrowth is the fewest new descriptors that can show a steady rise.
	DescriptorGrowth = 3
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
	// NeglectedShare of the new connections is more than a pool that is filling leaves unused.
	NeglectedShare = 1.0 / 3
	// SitesShare of a leak is the least that the lines named for it must account for.
	SitesShare = 0.25
	// RivalMatch of the best line's match makes another worth naming after it.
	RivalMatch = 1.0 / 3

	// ChurnPerSecond is more new connections than health checks and the renewal of a pool make.
	ChurnPerSecond = 10
	// ChurnWatch is the least time that this rate is taken over, so that one burst falls short.
	ChurnWatch = 3 * time.Second
	// ChurnActive is the share of the time in which a line must connect, for that to be no burst.
	ChurnActive = 0.75
	// ChurnShare of its calls is more than a pool that works has to connect for.
	ChurnShare = 0.2
	// MainPeer is less of a line's connections than lead to one peer, unless it visits many, as a crawler does.
	MainPeer = 1.0 / 3
	// ClearPeer is the share of a line's connections that must lead to one peer. The rest were
	// made at the same moment by other lines.
	ClearPeer = 0.7
)

// How well a line matches a leak: the chance, from 0 to 1, that its descriptors lead where the leak's do.
const (
	// UnseenMatch is for a line whose peer was never seen, which ranks under one that mostly leads there.
	UnseenMatch = 0.4
	// UnlikelyMatch scales the match of a line whose way of leaking does not fit the connections' state.
	UnlikelyMatch = 0.25
	// LeastMatch is what an unseen and unlikely line still has. With less, it was seen to lead elsewhere.
	LeastMatch = 0.1
	// BetterMatch is by what ratio a way with weaker evidence must match better, to be blamed instead.
	BetterMatch = 1.5
)
