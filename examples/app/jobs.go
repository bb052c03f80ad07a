package main

import (
	"context"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// ledger is what the shop's background jobs share.
type ledger struct {
	faults *faults

	mu               sync.Mutex
	ordered, audited int
}

// runJobs runs the background jobs until ctx is done.
func runJobs(ctx context.Context, faults *faults) {
	l := &ledger{faults: faults}
	var running sync.WaitGroup
	running.Go(func() { every(ctx, 200*time.Millisecond, "Restock", l.restock) })
	running.Go(func() { every(ctx, 70*time.Millisecond, "Audit", l.audit) })
	running.Wait()
}

// every makes each run a job, which diagpipe lists and explains as it does a request.
func every(ctx context.Context, interval time.Duration, name string, work func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			ctx, job := diag.StartJob(ctx, name)
			job.Fail(work(ctx))
			job.End()
		}
	}
}

func (l *ledger) restock(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.job.strikes() {
		askSupplier()
	}
	l.ordered++
	return ctx.Err()
}

// askSupplier stands for a call to a slow service, made with the lock held.
func askSupplier() { time.Sleep(250 * time.Millisecond) }

func (l *ledger) audit(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.audited = l.ordered
	return ctx.Err()
}
