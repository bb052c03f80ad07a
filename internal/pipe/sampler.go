package pipe

// SamplerStatus is the body of GET /sample/status. Its counts are totals since
// the process started.
type SamplerStatus struct {
	// Mode is "cpu" while a session takes CPU samples, else "none".
	Mode string `json:"mode"`
	// Hz and Engine are those of the first of Engines, or 0 and "".
	Hz     int    `json:"hz"`
	Engine string `json:"engine"`
	// Engines are those that run, best first. Sessions may ask for different ones.
	Engines []EngineStatus `json:"engines"`
	// Fallbacks say why a better engine was passed over for a running session.
	Fallbacks []Fallback `json:"fallbacks"`

	// Thread is "ticking", "parked" or "none".
	Thread string `json:"thread"`
	// Policy is how the kernel schedules the thread, or did when it last ran:
	// "fifo", "short-slice" or "normal"; "none" if it never ran.
	Policy string `json:"policy"`
	// PolicyReason says why Policy is not "fifo".
	PolicyReason string `json:"policyReason,omitempty"`

	Ticks       uint64 `json:"ticks"`
	MissedTicks uint64 `json:"missedTicks"`
	SignalsSent uint64 `json:"signalsSent"`
	// SignalsSkipped counts the times that a thread was due a sample, but was
	// asleep or had not yet taken the last signal.
	SignalsSkipped uint64 `json:"signalsSkipped"`
	Samples        uint64 `json:"samples"`
	LostSamples    uint64 `json:"lostSamples"`
}

// EngineStatus describes one running engine.
type EngineStatus struct {
	Name string `json:"name"`
	// Hz is the highest rate that its sessions ask for, within what it can do.
	Hz int `json:"hz"`
	// AchievedHz is the samples that it has taken per second of CPU time, since
	// Hz last changed.
	AchievedHz float64 `json:"achievedHz"`
	Sessions   int     `json:"sessions"`
	Caveat     string  `json:"caveat,omitempty"`
}

// Fallback is an engine that is not in use, and the reason.
type Fallback struct {
	Engine string `json:"engine"`
	Reason string `json:"reason"`
}
