package gowaits

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// This file joins the jobs and checkouts in the table of work in flight to a look, by their goroutines.

const (
	// maxJoined bounds the jobs, and the checkouts, that one look takes.
	maxJoined = 2000
	// maxCheckoutGroups bounds the records of checkouts.
	maxCheckoutGroups = 100
)

// openWork is the jobs and checkouts at one look.
type openWork struct {
	jobs      map[uint64]*activity.Flight // the latest that each goroutine has begun
	checkouts []activity.Flight
	takers    map[uint64]bool
}

func (o *openWork) read() {
	*o = openWork{map[uint64]*activity.Flight{}, activity.Checkouts(maxJoined), map[uint64]bool{}}
	jobs := activity.Jobs(maxJoined)
	for i := range jobs {
		o.jobs[jobs[i].Goroutine] = &jobs[i]
	}
	for i := range o.checkouts {
		o.takers[o.checkouts[i].Goroutine] = true
	}
}

func (o *openWork) isJob(goroutine uint64) bool { return o.jobs[goroutine] != nil }
func (o *openWork) has(goroutine uint64) bool   { return o.isJob(goroutine) || o.takers[goroutine] }

// join completes a look, and returns the stack of each of its checkouts.
func (o *openWork) join(waits *heapwalk.Waits, at int64) [][]uintptr {
	j := join{Waits: waits, at: at, program: frames.Here()}
	j.addJobs(o.jobs)
	return j.addCheckouts(o.checkouts)
}

// join is one look, and the stacks that were read for it.
type join struct {
	*heapwalk.Waits
	at      int64
	program frames.Program
	stacks  packed.Unpacker
}

// groupPast returns the group of the goroutine that began some work, if it has gone on from there, or else -1.
func (j *join) groupPast(f *activity.Flight) int {
	group, ok := j.GroupOf[f.Goroutine]
	if !ok || len(f.Stack) == 0 {
		return -1
	}
	// Inside a library, a wait for a connection comes at a later line than getting one.
	start, now := j.stacks.WalkedStack(f.Stack).Frames, j.stacks.WalkedStack(j.GroupStacks[group]).Frames
	if !j.program.IsPast(start[max(j.program.Site(start).Index, 0):], now) {
		return -1
	}
	return group
}

func (j *join) addJobs(jobs map[uint64]*activity.Flight) {
	for _, job := range jobs {
		if group := j.groupPast(job); group >= 0 && job.Start < j.at {
			g := &j.Groups[group]
			if g.Jobs++; time.Duration(j.at-job.Start) > g.JobAge {
				g.Job, g.JobAge = job.Route, time.Duration(j.at-job.Start)
			}
			// A loop round the whole job is its worker's.
			now, loop := j.GroupStacks[group], j.Loops[group]
			if outer := len(now) - loop; loop > 0 && outer <= len(job.Stack) && slices.Equal(now[loop:], job.Stack[len(job.Stack)-outer:]) {
				g.Once = true
			}
		}
	}
}

// addCheckouts lists who has the connections of pools, and returns the stack of each entry.
func (j *join) addCheckouts(open []activity.Flight) (stacks [][]uintptr) {
	type key struct {
		pool  string
		stack *event.Stack
		group int
		old   bool
	}
	indexes := map[key]int{}
	for _, f := range open {
		age := time.Duration(j.at - f.Start)
		k := key{f.Route, j.stacks.WalkedStack(f.Stack), j.groupPast(&f), age >= time.Second}
		i, known := indexes[k]
		if !known && len(stacks) == maxCheckoutGroups {
			continue
		}
		if !known {
			i, indexes[k], stacks = len(stacks), len(stacks), append(stacks, f.Stack)
			j.Checkouts = append(j.Checkouts, event.Checkouts{Pool: f.Route, Group: k.group, For: max(age, 0)})
		}
		c := &j.Checkouts[i]
		c.Count, c.Request = c.Count+1, cmp.Or(c.Request, f.RequestName)
	}
	for i, frame := range j.Connections {
		if g := &j.Groups[i]; frame > 0 {
			j.Checkouts = append(j.Checkouts, event.Checkouts{Count: g.Count, Group: i, For: g.For, Guess: true})
			stacks = append(stacks, j.GroupStacks[i][frame:])
		}
	}
	return stacks
}
