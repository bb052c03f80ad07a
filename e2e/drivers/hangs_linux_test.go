package drivers

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

func TestJobsThatHungInAnRPCBeforeAnybodyAskedAreFound(t *testing.T) {
	reached := make(chan struct{})
	call := overGRPC(t, func(ctx context.Context) error {
		reached <- struct{}{}
		select { // which looks like a long poll
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
		return nil
	})
	for range 3 {
		go func() {
			ctx, job := diag.StartJob(t.Context(), "Sync")
			defer job.End()
			_ = call(ctx)
		}()
		<-reached
	}
	s, answer := newTroubled(t), ""
	for try := 0; !strings.Contains(answer, "3 jobs have waited there"); try++ {
		if try == 5 {
			t.Fatal(answer)
		}
		answer = string(s.get("/debug/diag/goroutines?seconds=5"))
	}
}
