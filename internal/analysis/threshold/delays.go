package threshold

import "time"

// How a request's time is divided, and who is blamed for it.
const (
	// ListedWait of a request's time is the least that a reader would miss from its list of waits.
	ListedWait = 0.02
	// TraceGap of a request's time is more than its edges lose to the trace, and so needs a reason.
	TraceGap = 0.05
	// TraceStartup is longer than a session takes requests before its trace starts.
	TraceStartup = time.Second
	// QueuedFirst of a request's duration, spent waiting for a CPU before it began, shows in what its client saw.
	QueuedFirst = 0.25
	// BriefWait is too short for a client to notice, or for a rival to have taken a lock in.
	BriefWait = time.Millisecond
	// LongRun is half a time slice. A timer that waits for less makes nothing slow.
	LongRun = NeverSlow / 2
	// LateTimerSlack of a sleep covers the switches at its two ends, and is seldom hit by chance.
	LateTimerSlack = 0.05
	// NearlyAll of a time leaves too little of it for a second cause.
	NearlyAll = 0.75
	// BlamedShare of a wait is more than one of many short holds in turn takes.
	BlamedShare = 0.25
	// GuessedQueue is what an unexplained wait in a queue counts for: a guess at a fair part says more than no answer.
	GuessedQueue = 0.125
	// HandOver is how long a thread can lose its CPU between an unlock and the next lock.
	HandOver = 2 * time.Millisecond
	// HandOverShare of a long hold is allowed instead, since a machine that is slow at one is slow at both.
	HandOverShare = 0.25
	// NearSlowest of the slowest request's duration is worth telling of beside it.
	NearSlowest = 1.0 / 3
	// TimesUsual its route's median is more than a request varies by.
	TimesUsual = 2
	// CauseShare of the delay of those that it waited for makes a group more than their bystander.
	CauseShare = 0.25
)
