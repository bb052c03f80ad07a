package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Consumer is the goroutines that take the items of a queue, and what they do with them.
type Consumer struct {
	// At is a line of the function that takes each item, or is called with it.
	At model.Frame
	// Workers is how many items are in hand at a time, on average. It is 0 without the execution trace.
	Workers float64
	// PerSecond is how many items it takes, or 0 if that is not known.
	PerSecond float64
	// Job is the name under which it records them, if it does.
	Job string
	// Parts is what the items' time goes to, the largest first.
	Parts []Part

	idle float64 // the share of its time that it waits for items
}

// Part is the time that a consumer spends at one line.
type Part struct {
	// Station is the largest of those at the line.
	*model.Station
	Share float64
}

// consumerAt describes the function of a line. It waits for items at the line take, and its senders at queue. Both may be zero.
func (f *Facts) consumerAt(at, take, queue model.Frame) Consumer {
	c := Consumer{At: at}
	var busy, idle time.Duration
	for _, s := range f.Census.Labour.Stations {
		_, within := s.Stack.FrameIn(at.Func)
		waits := s.State != frames.Running
		switch {
		case !within, waits && s.Stack.Place == queue:
		case waits && s.Stack.Place == take:
			idle += s.Total
		default:
			busy += s.Total
			c.add(s)
		}
	}
	for i := range c.Parts {
		c.Parts[i].Share /= float64(max(busy, 1))
	}
	slices.SortStableFunc(c.Parts, func(a, b Part) int { return cmp.Compare(b.Share, a.Share) })
	c.Workers, c.idle = float64(busy)/float64(max(f.Census.Watched.Length(), 1)), float64(idle)/float64(max(busy+idle, 1))
	if job := f.jobIn(at.Func); job != nil {
		c.Job, c.PerSecond = job.Key.Name, f.perSecond(job)
	}
	return c
}

// add counts a station's time. All the time on a CPU is one part.
func (c *Consumer) add(s *model.Station) {
	i := slices.IndexFunc(c.Parts, func(p Part) bool {
		return (p.State == frames.Running) == (s.State == frames.Running) && (s.State == frames.Running || p.Stack.Place == s.Stack.Place)
	})
	if i < 0 {
		i, c.Parts = len(c.Parts), append(c.Parts, Part{Station: s})
	}
	p := &c.Parts[i]
	if p.Share += float64(s.Total); s.Total > p.Total {
		p.Station = s
	}
}

// consumerOf is consumerAt for the stack at which items are taken. A helper that only takes them is passed over.
func (f *Facts) consumerOf(take *model.Stack, queue model.Frame) Consumer {
	c := f.consumerAt(take.Place, take.Place, queue)
	for _, caller := range take.Frames {
		if caller.User && c.Workers < threshold.OneWorker && len(f.Census.Labour.Stations) > 0 {
			c = f.consumerAt(caller, take.Place, queue)
		}
	}
	return c
}

// jobIn returns the job that goroutines in a function were last counted in, or nil.
func (f *Facts) jobIn(function string) *model.Endpoint {
	for _, g := range f.Census.Groups {
		if _, within := g.Stack.FrameIn(function); within && !g.Serving() {
			for _, e := range f.Endpoints {
				if e.Turns.Runs > 0 && slices.Contains(g.RouteNames(), e.Key.Name) {
					return e
				}
			}
		}
	}
	return nil
}

// perSecond leaves out the runs that were under way when the recording began, and so the time that one takes.
func (f *Facts) perSecond(job *model.Endpoint) float64 {
	span, each := f.Covered().Length(), job.Turns.Total/time.Duration(job.Turns.Runs)
	return float64(job.Turns.Runs) / max(span-each, span/2, 1).Seconds()
}

// outermostOwn returns the user's function that a library called.
func outermostOwn(s *model.Stack) (at model.Frame) {
	for _, frame := range s.Frames {
		if frame.User {
			at = frame
		}
	}
	return at
}
