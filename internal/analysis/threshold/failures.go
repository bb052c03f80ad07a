package threshold

import "time"

// Failed calls, retries and logged errors.
const (
	// FailingCallShare of the calls to one thing is more than a sound peer fails.
	FailingCallShare = 0.05
	// RefusedShare of at least ManyRefusals calls is more than clients' mistakes explain.
	RefusedShare = 0.9
	ManyRefusals = 10
	// BackOff is a pause that a loop over items does not make.
	BackOff = time.Millisecond
	// SamePause is the ratio within which two pauses are one setting's, give or take BackOff.
	SamePause = 1.5
	// Burst is the time within which errors count as one event.
	Burst = 200 * time.Millisecond
	// SteadyMoments of them, SeldomLogged apart or less on average, are no coincidence.
	SteadyMoments = 4
	SeldomLogged  = 2500 * time.Millisecond
	// OftenLogged apart is a flood, however many requests there are.
	OftenLogged = 100 * time.Millisecond
	// QuietPeriods without one, and Quiet at least, say that it has stopped.
	QuietPeriods = 4
	Quiet        = time.Second
	// FullRuns of the most attempts is what retries take on average, where a few are cut short.
	FullRuns = 0.75
	// CanceledShare of a route's requests is more than its clients abandon.
	CanceledShare = 0.5
)
