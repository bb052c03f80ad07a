package sampler

import (
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// promptAnswer is how soon a thread that is on a CPU takes its signal.
	promptAnswer = 200 * time.Microsecond
	// searchDepth bounds the work for one sample. It is more than one tick's signals.
	searchDepth = 512
	// longestCall is the most time that one sample in a system call may make up for.
	longestCall = 40 * time.Millisecond
)

// pendingSignals pairs the runtime's samples with the signals that caused them, to learn
// their weights.
//
// A sample names no thread, so the pairing goes by time. Most signals weigh one
// period, and then a wrong pair changes nothing. Each weight is given out once,
// so the total is right in any case.
type pendingSignals struct {
	open []rt.Signal // oldest first; a weight of 0 marks one that is answered
	// wasted holds the signals whose samples showed only a sleep. Their time goes to later samples.
	wasted []rt.Signal
}

// weigh returns the weight of a sample taken at this time, or 0 if no signal of
// ours caused it or it is wasted.
func (p *pendingSignals) weigh(at int64, stack []uintptr) time.Duration {
	sent, _ := slices.BinarySearchFunc(p.open, at+1, func(s rt.Signal, at int64) int { return int(s.At - at) })
	recent := p.open[max(0, sent-searchDepth):sent]

	// Threads on a CPU answer at once, in the order that they were signalled.
	// Failing one of those, it is the latest: older ones may never be answered.
	match := -1
	for i := len(recent) - 1; i >= 0; i-- {
		s := &recent[i]
		prompt := at-s.At <= int64(promptAnswer)
		if match >= 0 && !prompt {
			break
		}
		if s.Weight > 0 && (match < 0 || s.OnCPU == 1) {
			match = i
		}
	}
	if match < 0 {
		return 0
	}
	// A thread that has been woken counts as running while it queues for a CPU, and its
	// stack shows only where it slept. In a service of short bursts, that is a third of the samples.
	if s := &recent[match]; s.OnCPU == 0 && inRuntimeSleep(stack) {
		p.wasted = append(p.wasted, *s)
		take(s)
		return 0
	}
	if inSystemCall(stack[0]) {
		return weighSystemCall(recent, &recent[match], at)
	}
	return take(&recent[match])
}

// weighSystemCall is for a sample taken as a system call returned. All the signals that
// a thread is sent while it is busy in the kernel merge into that one.
//
// A thread that cannot be sampled leaves the same trail of signals. So that its
// time is not blamed on a call of another's, a lone signal is the better match.
func weighSystemCall(recent []rt.Signal, match *rt.Signal, at int64) (weight time.Duration) {
	for len(recent) > 0 && at-recent[0].At > int64(longestCall) {
		recent = recent[1:]
	}
	var trail []*rt.Signal
	open := map[int64]int{}
	for i := range recent {
		if s := &recent[i]; s.Weight > 0 {
			open[s.Thread]++
			if s.Thread == match.Thread {
				trail = append(trail, s)
			}
		}
	}
	if len(trail) < 2 {
		return take(match)
	}
	for i := range slices.Backward(recent) {
		if s := &recent[i]; s.Weight > 0 && open[s.Thread] == 1 {
			return take(s)
		}
	}
	for _, s := range trail {
		weight += take(s)
	}
	return weight
}

// weighUntimed is weigh for a sample that bears no time, but was taken before
// this one. It returns when its signal was sent.
func (p *pendingSignals) weighUntimed(before int64) (at int64, weight time.Duration) {
	for i := range p.open {
		if s := &p.open[i]; s.At > before {
			break
		} else if s.Weight > 0 {
			return s.At, take(s)
		}
	}
	return 0, 0
}

// expire forgets what is answered, gives up on signals sent before this time,
// and returns their weight.
func (p *pendingSignals) expire(before int64) (weight time.Duration) {
	p.open = slices.DeleteFunc(p.open, func(s rt.Signal) bool {
		if s.At < before {
			weight += time.Duration(s.Weight)
			return true
		}
		return s.Weight == 0
	})
	return weight
}

func take(s *rt.Signal) time.Duration {
	weight := s.Weight
	s.Weight = 0
	return time.Duration(weight)
}

// inSystemCall reports whether a leaf is one of the places where Go enters the
// kernel for what may be a long time.
func inSystemCall(leaf uintptr) bool {
	switch name := funcName(leaf); name {
	case "runtime.cgocall", "runtime.madvise", "runtime.sysMmap", "runtime.sysMunmap":
		return true
	default:
		return strings.HasPrefix(name, "internal/runtime/syscall") || strings.HasPrefix(name, "syscall.")
	}
}

// inRuntimeSleep reports whether a stack ends where the runtime rests its threads.
func inRuntimeSleep(stack []uintptr) bool {
	return slices.ContainsFunc(stack[:min(len(stack), 3)], func(pc uintptr) bool {
		switch funcName(pc) {
		case "runtime.futexsleep", "runtime.usleep", "runtime.osyield", "runtime.netpoll":
			return true
		}
		return false
	})
}
