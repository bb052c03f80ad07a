// Package analysis answers questions about a recording. Each takes the same way:
//
//	source ─► package model ─► package rules ─► package render
//	          what happened    what is wrong    text and JSON
//
// A question only says which parts of the model it needs, and selects its rules.
package analysis

import (
	"context"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// ExplainProviders is what a recording needs for a full explanation. The wildcard lets it
// go on without a provider that cannot run on the host.
const ExplainProviders = "@request,@call,@log::informational,go.sched,go.cpu*,go.waits"

func examine(ctx context.Context, src *model.Source, q model.Query, parts model.Parts) (*rules.Facts, error) {
	q.Parts = parts
	m, err := model.Build(ctx, src, q)
	if err != nil {
		return nil, err
	}
	return rules.Examine(m), nil
}

// Diagnose says what is wrong in a range of a recording. The commands in its findings are for the target.
func Diagnose(ctx context.Context, src *model.Source, span event.Range, target render.Target) (*render.Diagnosis, error) {
	facts, err := examine(ctx, src, model.Query{Range: span}, model.Delays|model.Suspects|model.Health)
	if err != nil {
		return nil, err
	}
	result := facts.Judge(rules.Diagnose)
	if len(result.Findings) > 0 {
		err = facts.ReadDetails(ctx)
	}
	return render.NewDiagnosis(result, target), err
}

// Goroutines gives the goroutines of a range of a recording in groups, those that grow or are stuck first.
func Goroutines(ctx context.Context, src *model.Source, span event.Range) (*render.GoroutineReport, error) {
	facts, err := examine(ctx, src, model.Query{Range: span}, model.Goroutines|model.Delays)
	if err != nil {
		return nil, err
	}
	result := facts.Judge(rules.ListGoroutines)
	if len(result.Findings) > 0 {
		err = facts.ReadDetails(ctx)
	}
	return render.NewGoroutineReport(result), err
}

// Descriptors gives the open descriptors of a range of a recording in groups, those that grow first.
func Descriptors(ctx context.Context, src *model.Source, span event.Range) (*render.DescriptorReport, error) {
	facts, err := examine(ctx, src, model.Query{Range: span}, model.Suspects|model.Health)
	if err != nil {
		return nil, err
	}
	return render.NewDescriptorReport(facts.Judge(rules.ListDescriptors)), nil
}

// Explain explains the slowest requests of a recording, and groups them by cause.
func Explain(ctx context.Context, src *model.Source, q model.Query) (*render.Report, error) {
	facts, err := examine(ctx, src, q, model.Delays)
	if err != nil {
		return nil, err
	}
	result := facts.Judge(rules.Explain)
	var shown []*model.Delay
	for _, g := range result.Slow {
		shown = append(shown, g.Delay)
	}
	if err := facts.ReadDetails(ctx, shown...); err != nil {
		return nil, err
	}
	return render.NewReport(result), nil
}

// ExplainOne explains a request, or any other activity.
func ExplainOne(ctx context.Context, src *model.Source, id uint64) (*render.Explanation, error) {
	facts, err := examine(ctx, src, model.Query{IDs: []uint64{id}, Limit: 1}, model.Delays)
	if err != nil {
		return nil, err
	}
	if len(facts.Explanations) == 0 {
		why := "list its requests to see which it has"
		if facts.Limits.Dropped+facts.Limits.Evicted > 0 {
			why = "it may be among the events that were lost; " + why
		}
		return nil, fault.NotFound.Errorf("this recording has no request or activity %d: %s", id, why)
	}
	if err := facts.ReadDetails(ctx, facts.Delays...); err != nil {
		return nil, err
	}
	return render.NewExplanation(facts.Model, facts.Explanations[0]), nil
}

// List returns the slowest requests of a recording. It is cheap enough to poll.
func List(ctx context.Context, src *model.Source, q model.Query) (*render.Listing, error) {
	m, err := model.Build(ctx, src, q)
	if err != nil {
		return nil, err
	}
	return render.NewListing(m), nil
}
