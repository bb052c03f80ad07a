package diag

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

// Trigger is a rule that records all the time, and saves the recent past as a
// capture when a condition is met. Only When is needed:
//
//	diag.WithTrigger(diag.Trigger{When: "go.http/Request duration > 500ms"})
//
// For Before, After, Cooldown and Limit, zero means the default and a negative
// value means none.
type Trigger struct {
	// Name labels the rule and its captures.
	Name string
	// Providers says what to record, as the providers parameter does. The default is
	// go.runtime,go.cpu,go.http,@request,@call,go.waits, and go.sched if When tests a duration or a latency, so that
	// the capture can explain it. The provider that When names is added if it is missing.
	Providers string
	// When is Provider/Event or a role such as @request, or that followed by a field, a comparison and a value.
	When string
	// For makes the rule wait until every event of that type has met the condition
	// for this long, as a counter that stays past a threshold does.
	For time.Duration
	// Before is how much to keep from before the trouble began. The default is 30 seconds.
	Before time.Duration
	// After is how long to go on recording before saving. The default is 5 seconds.
	After time.Duration
	// Cooldown is how long the rule stays quiet after a capture. The default is a minute.
	Cooldown time.Duration
	// Limit is the number of captures after which the rule is done. The default is 10.
	Limit int
}

// WithTrigger arms a rule from start-up. It may be given more than once. The events
// that the rule names must be declared by the time that the server is made.
func WithTrigger(t Trigger) Option {
	return Option{func(cfg *config.Server) error {
		if t.When == "" {
			return errors.New(`WithTrigger needs a condition in When, such as "go.http/Request duration > 500ms"`)
		}
		when, err := query.ParseCondition(t.When)
		if err != nil {
			return fmt.Errorf("WithTrigger: %w", err)
		}
		filters, err := parse.Providers(cmp.Or(t.Providers, config.TriggerProviders(when)))
		if err != nil {
			return fmt.Errorf("WithTrigger: %w", err)
		}
		cfg.Triggers = append(cfg.Triggers, trigger.Rule{
			Name: t.Name, Filters: filters, When: when, For: max(t.For, 0),
			Before:   max(cmp.Or(t.Before, trigger.DefaultBefore), 0),
			After:    max(cmp.Or(t.After, trigger.DefaultAfter), 0),
			Cooldown: max(cmp.Or(t.Cooldown, trigger.DefaultCooldown), 0),
			Limit:    max(cmp.Or(t.Limit, trigger.DefaultLimit), 0),
		})
		return nil
	}}
}

// minCaptureQuota catches a number that was meant as megabytes.
const minCaptureQuota = 64 << 10

// WithCaptureQuota bounds what the captures take together; the oldest make room for
// the new. The default is the variable DIAG_CAPTURE_QUOTA, such as 200MiB, or else 1 GiB.
// Without a capture folder, they never take more than a quarter of the memory limit.
func WithCaptureQuota(bytes int64) Option {
	return Option{func(cfg *config.Server) error {
		if bytes < minCaptureQuota {
			return fmt.Errorf("WithCaptureQuota(%d) is under the least quota of %s; it counts bytes, so write 200<<20 for 200 MiB", bytes, parse.FormatSize(minCaptureQuota))
		}
		cfg.CaptureQuota = bytes
		return nil
	}}
}

func applyQuotaVariable(cfg *config.Server) error {
	text := os.Getenv("DIAG_CAPTURE_QUOTA")
	if text == "" || cfg.CaptureQuota != 0 {
		return nil
	}
	quota, err := parse.Size(text)
	if err != nil {
		return fmt.Errorf("DIAG_CAPTURE_QUOTA: %w", err)
	}
	if quota < minCaptureQuota {
		return fmt.Errorf("DIAG_CAPTURE_QUOTA: %s is under the least quota of %s; give it a unit, as in 200MiB", parse.Quote(text), parse.FormatSize(minCaptureQuota))
	}
	cfg.CaptureQuota = quota
	return nil
}
