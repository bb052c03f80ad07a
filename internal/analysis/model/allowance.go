package model

import (
	"context"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	// leastAllowance is many times what a process with CPU to spare needs.
	leastAllowance = 5 * time.Second
	// laterPasses is about how many times the first pass the rest of a diagnosis costs.
	laterPasses = 4
)

// allowance is the time that a live diagnosis may spend on its recording. The zero value has no end.
//
// A diagnosis is one goroutine of the process that it looks at. It queues for a CPU behind
// every request, and while the collector thrashes it waits again for each few allocations.
// A tenth of a second of work then takes a minute, so it answers with what it has by then.
type allowance struct {
	began time.Time
	limit time.Duration
}

func newAllowance(info event.Info) allowance {
	return allowance{time.Now(), max(leastAllowance, time.Duration(info.End-info.Start)/2)}
}

func (a allowance) isSpent() bool { return a.limit > 0 && time.Since(a.began) >= a.limit }

// afterFirstPass returns the context of the later passes. It is done already if they
// would not finish at the pace of the first.
func (a allowance) afterFirstPass(ctx context.Context) (context.Context, context.CancelFunc) {
	switch {
	case a.limit == 0:
		return context.WithCancel(ctx)
	case (1+laterPasses)*time.Since(a.began) > a.limit:
		return context.WithTimeout(ctx, 0)
	}
	return context.WithDeadline(ctx, a.began.Add(a.limit))
}
