package diag

import (
	"context"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

var jobs = eventpipe.NewRequest[struct{}](eventpipe.NewBuiltin(pipe.Builtin{
	Name:    "go.job",
	Summary: "Background work begun with diag.StartJob.",
}), "Job", eventpipe.Options{})

// StartJob begins background work that is treated as a request: it is listed,
// counted and explained under its name, which should hold no ids. Call it for each
// run, on the goroutine that does the work, and pass the returned context on.
//
//	ctx, job := diag.StartJob(ctx, "Reindex")
//	defer job.End()
//	job.Fail(reindex(ctx))
//
// While nobody listens it returns ctx itself, and only notes the name, time, goroutine and stack,
// in about 100 ns. So a job that hangs is found by whoever asks later.
func StartJob(ctx context.Context, name string) (context.Context, *eventpipe.Span) {
	return jobs.StartBackground(ctx, pipe.Key{}, name)
}
