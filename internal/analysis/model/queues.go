package model

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Queue is a buffered channel over time. The embedded reading is the last.
type Queue struct {
	event.Queue
	// Receive is where its consumer takes an item.
	Receive *Stack
	Lengths trend.Series
	// Served is how many items left it in the time of Lengths, at least.
	Served int64
	// EverBlocked says that some look found senders waiting.
	EverBlocked bool
}

// Rise returns the end of the lengths in which they grow, or nil.
func (q *Queue) Rise() trend.Series { return q.Lengths.Rise(threshold.BacklogGrowth) }

// StaysFull reports whether the channel is large, and was full for the last half of the time.
func (q *Queue) StaysFull() bool {
	return q.Capacity >= threshold.LargeQueue && len(q.Lengths) >= trend.MinPoints && q.Lengths.Span() >= threshold.ShortestWatch &&
		!slices.ContainsFunc(q.Lengths.Tail(2), func(p trend.Point) bool { return float64(p.Value) < threshold.FullQueue*float64(q.Capacity) })
}

// maxQueues is more than the provider follows.
const maxQueues = 256

func (m *Model) addQueue(r *event.Record) {
	read, ok := event.ReadQueue(r)
	if !ok {
		return
	}
	i := slices.IndexFunc(m.Queues, func(q *Queue) bool { return q.ID == read.ID })
	if i < 0 {
		q := allocate(m.room, Queue{Receive: m.stacks.ofRecord(r.Stack)}, trend.MaxPoints*sizeOf[trend.Point]()+len(read.Name)+len(read.Elem))
		if i, read.Taken = len(m.Queues), 0; q == nil || i == maxQueues || !push(m.room, &m.Queues, q) {
			return
		}
	}
	q := m.Queues[i]
	// A look may miss a consumer that runs.
	read.Consumers = max(read.Consumers, q.Consumers)
	q.Queue, q.Lengths = read, q.Lengths.Add(r.When(), int64(read.Length))
	q.Served, q.EverBlocked = q.Served+int64(max(read.Taken, 0)), q.EverBlocked || read.Blocked
}

// JobTurns is how closely the runs of one job follow each other.
type JobTurns struct {
	Runs int
	// Followed counts the runs that began just as another ended, and First those that began before any had.
	Followed, First int
	Total           time.Duration

	ends []int64 // the latest, in order
}

// AlwaysBusy reports whether whoever runs the job had the next one ready nearly every time.
func (j *JobTurns) AlwaysBusy() bool {
	later := j.Runs - j.First
	return later >= threshold.BacklogGrowth && float64(j.Followed) >= threshold.BackToBack*float64(later)
}

const maxJobEnds = 256

func (j *JobTurns) add(room *room, run Interval) {
	j.Runs, j.Total = j.Runs+1, j.Total+run.Length()
	if before, _ := slices.BinarySearch(j.ends, run.From+1); before == 0 {
		j.First++
	} else if usual := (run.To - j.ends[0]) / int64(len(j.ends)); run.From-j.ends[before-1] <= threshold.Of(threshold.PromptShare, usual) {
		j.Followed++
	}
	if len(j.ends) == maxJobEnds {
		j.ends = slices.Delete(j.ends, 0, maxJobEnds/2)
	}
	push(room, &j.ends, run.To)
}

// MayHaveBacklog reports whether the execution trace could show a consumer to be always busy, or what it is busy with.
func (m *Model) MayHaveBacklog() bool {
	inQueue := func(g *Group) bool {
		role, _ := frames.QueueRoleOf(g.Stack.recorded, g.State)
		return role == frames.Feeds || role == frames.Subscribes && g.Stack.HasOwnCode()
	}
	return m.Census.shareOfCounts(inQueue) >= threshold.SeenBusy ||
		slices.ContainsFunc(m.Queues, func(q *Queue) bool { return q.Rise() != nil || q.StaysFull() }) ||
		slices.ContainsFunc(m.Endpoints, func(e *Endpoint) bool { return e.Turns.AlwaysBusy() })
}

// HasOwnCode is [Stack.IsUsers], but takes no library to stand in for the user's code.
func (s *Stack) HasOwnCode() bool { return s.server == "" && s.IsUsers() }
