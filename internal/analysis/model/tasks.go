package model

import (
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// task is one of runtime/trace's. It counts in place of the pass that it begins in, unless it is
// part of another task or of declared work.
type task struct {
	kind          *taskKind
	from          int64
	on            *runner
	hidden, ended bool
}

// taskKind is the tasks of one name.
type taskKind struct {
	name  string
	ended bool // some of them have
}

// A task's name should not have an id in it, but may.
const (
	maxTaskKinds = 256
	maxTaskName  = 200
	otherTasks   = "task"
)

func (n *inference) beginTask(r *runner, s *gotrace.Step) {
	name := s.Message[:min(len(s.Message), maxTaskName)]
	if name == "" || n.taskKinds[name] == nil && len(n.taskKinds) >= maxTaskKinds {
		name = otherTasks
	}
	if n.taskKinds[name] == nil && !put(n.room, &n.taskKinds, name, &taskKind{name: secret.Text(name)}) {
		return
	}
	// A parent that is older than the trace stands for the program, and not for a request.
	k := allocate(n.room, task{kind: n.taskKinds[name], from: s.Time, on: r, hidden: n.tasks[s.By] != nil}, 0)
	if k != nil && put(n.room, &n.tasks, s.Task, k) {
		n.add(logEntry{at: s.Time, who: r, task: k, op: beginsTask})
	}
}

func (n *inference) endTask(s *gotrace.Step) {
	if k := n.tasks[s.Task]; k != nil {
		remove(n.room, n.tasks, s.Task)
		n.room.giveBack(sizeOf[task]())
		n.add(logEntry{at: s.Time, who: k.on, task: k, op: endsTask})
	}
}

func (r *runner) isInTask() bool { return r.task != nil && !r.task.ended }

func (n *inference) countTask(k *task, now int64, inFlight bool) {
	if k.ended = true; !k.hidden && (k.kind.ended || !inFlight) {
		k.kind.ended = true
		n.count(foundPass{Interval: Interval{k.from, now}, Pass: Pass{Kind: Tasked, goroutine: k.on.id}, name: k.kind.name, inFlight: inFlight})
	}
}

// endTasks forgets the tasks that have not ended. One is in flight only if others of its name have ended.
func (n *inference) endTasks(inFlight bool) {
	for _, id := range slices.Sorted(maps.Keys(n.tasks)) {
		if inFlight {
			n.countTask(n.tasks[id], n.Now, true)
		}
		remove(n.room, n.tasks, id)
		n.room.giveBack(sizeOf[task]())
	}
}
