package main

import (
	"context"
	"time"

	"example.com/bookshop/incident"
	"github.com/diagpipe/diagpipe/diag"
)

// cover is a picture for the worker to resize.
type cover struct{ resized chan int }

func (s *shop) cover(ctx context.Context, _ int) (int, error) {
	c := cover{resized: make(chan int, 1)}
	select {
	case s.covers <- c:
		return <-c.resized, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// resizeCovers is a worker. It runs until ctx ends.
func (s *shop) resizeCovers(ctx context.Context) {
	for {
		select {
		case c := <-s.covers:
			if incident.Workers.Strikes() {
				loadFonts()
			}
			c.resized <- 640
		case <-ctx.Done():
			return
		}
	}
}

func loadFonts() { time.Sleep(500 * time.Millisecond) }

// reindex is a job that no request starts.
func (s *shop) reindex(ctx context.Context) {
	ctx, job := diag.StartJob(ctx, "Reindex")
	defer job.End()
	_, err := s.store.CountTitles(ctx)
	job.Fail(err)
}

// every calls do at each interval, or when the last call is over, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do(ctx)
		case <-ctx.Done():
			return
		}
	}
}
