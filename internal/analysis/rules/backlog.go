package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Backlog is a consumer that is always busy. At most one of Senders, Channel and Library says what its queue is.
// With none, only its passes or its jobs were seen.
type Backlog struct {
	Consumer
	// Senders are goroutines that pile up before it.
	Senders *Goroutines
	Channel *model.Queue
	// Library keeps a queue whose length cannot be seen.
	Library string
	// Busy is for how long its next item was always waiting, where no length is known.
	Busy time.Duration
	// Rise is the end of the queue's lengths in which they grow, or nil.
	Rise trend.Series

	// behind says that items come faster than they go. Otherwise it may be working off a batch.
	behind bool
}

// findBacklogs gives each consumer once, by its best evidence.
func (f *Facts) findBacklogs() (found []*Backlog) {
	for _, b := range slices.Concat(f.piledSenders(), f.fillingChannels(), f.waitingFeeders(), f.busyLoops(), f.busyJobs()) {
		same := func(other *Backlog) bool {
			// One that only waits to hand its items on is held up by the next.
			passesOn := b.Library != "" && len(b.Parts) > 0 && b.Parts[0].State == frames.Send
			return other.At.Func == b.At.Func || b.Job != "" && other.Job == b.Job || passesOn && other.behind
		}
		if !slices.ContainsFunc(found, same) {
			found = append(found, b)
		}
	}
	return found
}

func backlogs(f *Facts) (found []*Finding) {
	for _, b := range f.Backlogs {
		finding := &Finding{Severity: warningIf(b.behind), Basis: Inferred, Key: CauseKey{Func: b.At.Func}, Fault: b, At: b.At, Culprits: guessed(b.At)}
		if b.Rise != nil || b.Channel != nil {
			finding.Basis, finding.Culprits = Measured, proven(b.At)
		}
		if len(b.Parts) > 0 {
			finding.Culprits = append(finding.Culprits, guessed(b.Parts[0].Stack.Place)...)
		}
		found = append(found, finding)
	}
	return found
}

// queuesUp reports whether a group is the queue of a backlog.
func (f *Facts) queuesUp(g *Goroutines) bool {
	return slices.ContainsFunc(f.Backlogs, func(b *Backlog) bool { return b.Senders == g })
}

// takerAt returns the user's stack that ended the most waits at some stations, and how many ended in all.
func (f *Facts) takerAt(wanted func(*model.Station) bool) (taker *model.Stack, ended int64) {
	var most int64
	for _, s := range f.Census.Labour.Stations {
		if s.State == frames.Running || !wanted(s) {
			continue
		}
		for by, n := range s.Wakers {
			if by.Has(frames.Cancel | frames.Closes) {
				continue
			}
			if ended += n; by.HasOwnCode() && (n > most || n == most && by.Path < taker.Path) {
				taker, most = by, n
			}
		}
	}
	return taker, ended
}

func (f *Facts) overWatch(n int64) float64 {
	return float64(n) / max(f.Census.Watched.Length(), 1).Seconds()
}

func (f *Facts) piledSenders() (found []*Backlog) {
	for _, g := range f.Goroutines {
		rise := g.Sizes.Rise(threshold.BacklogGrowth)
		if rise == nil || g.Stack.IsRemote() { // a client's pool has a rule of its own
			continue
		}
		taker, ended := f.takerAt(func(s *model.Station) bool { return s.Stack.Path == g.Stack.Path })
		stillServed := g.LastLeft > f.Census.Watched.Middle()
		if taker == nil || ended < threshold.BacklogItems || !stillServed || !f.offersWork(g, taker) {
			continue
		}
		if c := f.consumerOf(taker, g.Stack.Place); c.idle <= threshold.BacklogIdle {
			c.PerSecond = f.overWatch(ended)
			found = append(found, &Backlog{Consumer: c, Senders: g, Rise: rise, behind: true})
		}
	}
	return found
}

// offersWork reports whether a group waits to hand something over or for a slot, and not for news.
func (f *Facts) offersWork(g *Goroutines, taker *model.Stack) bool {
	if g.State == frames.Send || g.Stack.AtPool || g.State == frames.Select && taker.Receives() {
		return true
	}
	for i := 0; f.Waits.Look != nil && i < len(f.Waits.Look.Groups); i++ {
		waiters := &f.Waits.Look.Groups[i]
		if f.Waits.GroupOf(waiters) == g.Group && slices.ContainsFunc(waiters.On, func(w event.Wait) bool { return w.Kind == event.WaitSend }) {
			return true
		}
	}
	return false
}

func (f *Facts) fillingChannels() (found []*Backlog) {
	for _, q := range f.Queues {
		b := &Backlog{Channel: q, Rise: q.Rise()}
		if b.Rise == nil && !q.StaysFull() || q.Served < threshold.BacklogItems || !q.Receive.HasOwnCode() {
			continue
		}
		if b.Consumer = f.consumerOf(q.Receive, model.Frame{}); b.PerSecond == 0 {
			b.PerSecond = float64(q.Served) / q.Lengths.Span().Seconds()
		}
		// A producer that can wait, as the reader of a file can, keeps a channel full by design.
		// One that never waits at a full channel drops items.
		b.behind = b.Rise != nil || !q.EverBlocked || f.holdsUpArrivals(b.At.Func)
		found = append(found, b)
	}
	return found
}

// holdsUpArrivals reports whether handlers or subscribers wait for a consumer to take their items.
func (f *Facts) holdsUpArrivals(consumer string) bool {
	return slices.ContainsFunc(f.Census.Labour.Stations, func(s *model.Station) bool {
		for by := range s.Wakers {
			if _, within := by.FrameIn(consumer); within && (s.Stack.Has(frames.Handler) || s.Role != 0) {
				return true
			}
		}
		return false
	})
}

func (f *Facts) watchedConsumers() bool { return f.Census.Watched.Length() >= threshold.BacklogWatch }

func (f *Facts) busyLoops() (found []*Backlog) {
	for _, loop := range f.Census.Labour.Loops {
		b := &Backlog{Consumer: f.consumerAt(loop.At, loop.Take, model.Frame{}), Library: loop.Queue, Busy: loop.Busy}
		// A subscriber that only computes shows no passes.
		if len(b.Parts) == 0 || loop.Passes < threshold.BacklogItems && (b.Library == "" || b.Parts[0].State != frames.Running) {
			continue
		}
		if loop.Passes >= threshold.BacklogItems && b.PerSecond == 0 {
			b.PerSecond, b.Workers = float64(loop.Passes)/loop.Busy.Seconds(), 1
		}
		b.behind = b.Library != "" && slices.ContainsFunc(f.Census.Labour.Stations, func(reader *model.Station) bool {
			return reader.State == frames.Network && reader.Ended >= threshold.BacklogItems && !reader.Stack.HasOwnCode() && reader.Stack.Library.System == b.Library
		})
		found = append(found, b)
	}
	return found
}

func (f *Facts) waitingFeeders() (found []*Backlog) {
	stations := f.Census.Labour.Stations
	for _, feeder := range stations {
		if feeder.Role != frames.Feeds || !f.watchedConsumers() || feeder.Total.Seconds() < threshold.FeederWaits*f.Census.Watched.Length().Seconds() {
			continue
		}
		taker, ended := f.takerAt(func(s *model.Station) bool { return s == feeder })
		var c Consumer
		if taker != nil {
			c, ended = f.consumerOf(taker, model.Frame{}), feeder.Wakers[taker]
		}
		// Where the library runs the items, the handler that has the most of its slots stands for all.
		for _, s := range stations {
			if s.Role == frames.RunsItem && s.Queue == feeder.Queue && s.Stack.HasOwnCode() {
				if other := f.consumerAt(outermostOwn(s.Stack), model.Frame{}, model.Frame{}); other.Workers > c.Workers {
					c = other
				}
			}
		}
		if c.Workers > 0 && c.idle <= threshold.BacklogIdle && ended >= threshold.BacklogItems {
			c.PerSecond = cmp.Or(c.PerSecond, f.overWatch(ended))
			found = append(found, &Backlog{Consumer: c, Library: feeder.Queue, Busy: f.Census.Watched.Length(), behind: true})
		}
	}
	return found
}

func (f *Facts) busyJobs() (found []*Backlog) {
	for _, e := range f.Endpoints {
		if !e.Turns.AlwaysBusy() || f.Covered().Length() < threshold.BacklogWatch {
			continue
		}
		i := slices.IndexFunc(f.Goroutines, func(g *Goroutines) bool { return g.Stack.HasOwnCode() && slices.Contains(g.RouteNames(), e.Key.Name) })
		if i >= 0 {
			c := f.consumerAt(f.Goroutines[i].Stack.Main(), model.Frame{}, model.Frame{})
			c.Job, c.PerSecond = e.Key.Name, f.perSecond(e)
			found = append(found, &Backlog{Consumer: c})
		}
	}
	return found
}

// knowsConsumers reports whether it is known how busy those are that the counts leave in doubt.
func (f *Facts) knowsConsumers() bool {
	piles := slices.ContainsFunc(f.Goroutines, func(g *Goroutines) bool { return g.State == frames.Send && g.Rise != nil })
	return len(f.Census.Labour.Stations) > 0 && f.watchedConsumers() || !piles && !f.MayHaveBacklog()
}
