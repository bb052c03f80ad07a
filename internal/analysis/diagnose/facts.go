package diagnose

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// facts is all that the rules may look at.
type facts struct {
	target   Target
	info     event.Info
	program  frames.Program
	from, to int64 // the time that the recording covers

	readings    []reading
	outcomes    outcomes
	places      places
	explained   *explain.Report // nil if the recording took no requests, or with outOfTime
	goroutines  *goroutines.Report
	mayBeStuck  bool // by the counts of goroutines alone
	idleStreams []*goroutines.Group

	death        *death.Death // that the recording ends with
	earlierDeath *EarlierDeath
	logs         lastLogs

	allowance  allowance
	outOfTime  bool // the later passes did not all finish
	partlyRead bool // nor did the first

	losses profile.Losses
	meter  memory.Meter
}

// maxBytes bounds the facts where no account does.
const maxBytes = 64 << 20

// charge counts bytes that are about to be taken, and reports whether they fit.
func (f *facts) charge(bytes int) bool { return f.meter.Take(bytes, maxBytes) }

func (f *facts) span() time.Duration { return time.Duration(max(f.to-f.from, 0)) }

func gather(ctx context.Context, src *explain.Source, o Options) (*facts, error) {
	f := &facts{target: o.Target, earlierDeath: o.EarlierDeath, meter: memory.Meter{Account: src.Memory}}
	counts, err := f.read(ctx, src, o.Range)
	if err != nil {
		return nil, err
	}
	f.goroutines, f.mayBeStuck = counts.Report(f.info), counts.MayBeStuck()
	inTime, cancel := f.allowance.afterFirstPass(ctx)
	defer cancel()
	err = f.study(inTime, src, o.Range, counts)
	if f.outOfTime = err != nil && inTime.Err() != nil && ctx.Err() == nil; f.outOfTime {
		return f, nil
	}
	return f, err
}

// study makes the later passes, which follow single goroutines and requests. After an
// error, the facts have what those that finished found.
func (f *facts) study(ctx context.Context, src *explain.Source, span event.Range, counts *goroutines.Counts) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Reading the execution trace is most of the cost, so it is done only where it can add something.
	if f.mayBeStuck {
		traced, err := counts.WithTrace(ctx, src, span, f.info)
		if err != nil {
			return err
		}
		f.goroutines = traced
	}
	if f.info.TakesRole(event.RoleRequest) {
		explained, err := explain.Slowest(ctx, src, explain.Query{Range: span})
		if err != nil {
			return err
		}
		f.explained = explained
		return f.findIdleStreams(ctx, src, span)
	}
	return nil
}

// read makes the first pass over the recording's events.
func (f *facts) read(ctx context.Context, src *explain.Source, span event.Range) (*goroutines.Counts, error) {
	reader, done, err := src.Read(ctx, event.ReadOptions{Range: span})
	if err != nil {
		return nil, err
	}
	defer done()
	process := reader.Info().Process
	f.program, f.allowance = frames.For(process), allowanceFor(f.target, reader.Info())
	counts := goroutines.NewCounts(process, src.Memory)
	for r, err := range event.Records(reader) {
		if err != nil {
			return nil, err
		}
		if !r.Schema.IsEvent() {
			f.losses.Add(r)
			continue
		}
		f.from, f.to = cmp.Or(f.from, r.Time), r.Time
		switch r.Schema.Role {
		case event.RoleCounters:
			f.addReading(r)
			f.partlyRead = len(f.readings) >= trend.MinPoints && f.allowance.isSpent()
		case event.RoleRequest, event.RoleCall:
			f.addOutcome(r)
		case event.RoleLog:
			f.addOutcome(r)
			f.logs.add(r)
		case event.RoleSample:
			f.addSample(r)
			counts.Add(r)
		default:
			if d, ok := death.Read(r); ok {
				f.death = d
			}
		}
		if f.partlyRead {
			break
		}
	}
	f.info = reader.Info()
	if f.from == 0 {
		f.from, f.to = f.info.Start, f.info.End
	}
	return counts, nil
}

func (f *facts) notes() []string {
	notes := []string{}
	for _, n := range f.info.Notes {
		if n.Aspect() != event.AspectEngine && !slices.Contains(notes, n.Text) {
			notes = append(notes, n.Text)
		}
	}
	if f.partlyRead {
		notes = append(notes, f.partlyReadNote())
	}
	if f.meter.Refused {
		notes = append(notes, "The memory limit had no room for all of the recording, so some routes and functions were not looked at.")
	}
	return append(notes, f.losses.Notes()...)
}
