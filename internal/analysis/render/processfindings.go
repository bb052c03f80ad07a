package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/words"
)

func cpus(n float64) string {
	if n == 1 {
		return "1 CPU"
	}
	return fmt.Sprintf("%.3g CPUs", n)
}

func (d *draft) span() string { return words.Duration(d.result.Span.Length()) }

func (d *draft) sayBusiest(most rules.Most) {
	if d.ask = askCPU; most.Amount > 0 {
		d.say("%s of the CPU time is in %s.", words.Percent(float64(most.Amount)/float64(d.result.Samples.CPU)), most.At)
	}
}

func (d *draft) overloaded(fault rules.Overloaded) {
	cores := d.result.Counters.Now().Cores()
	d.say("There is more work than CPUs: about %.0f goroutines are queued for %s, of which the process gets %.1f, and they wait up to %s for a turn.",
		fault.Queued, cpus(cores), fault.Used, words.Duration(fault.Wait))
	d.sayBusiest(fault.Busiest)
	d.Advice = "Make the busiest function cheaper, bound how many run it at once, or add CPUs." +
		when(fault.Crowded, " Other processes on the machine seem to take the rest.")
	d.Evidence = Evidence{"cpu": fault.Used, "cpuLimit": cores, "runnable": fault.Queued}
}

func (d *draft) throttled(fault rules.Throttled) {
	now := d.result.Counters.Now()
	d.say("The container is throttled: it used up its quota of %s, and the kernel held its threads back for %.0fms in each second%s.",
		cpus(now.CPULimit), 1000*fault.Share, when(fault.Share > 1, ", added up over the CPUs that they ran on"))
	d.sayBusiest(fault.Busiest)
	d.Advice = "Raise the container's CPU limit, or use less CPU." +
		when(fault.Bursty, fmt.Sprintf(" With GOMAXPROCS at %s the quota goes in a short burst, so bring that nearer to the limit.", words.Number(now.Procs)))
	d.Evidence = Evidence{"cpuLimit": now.CPULimit, "throttledPerSecond": fault.Share, "gomaxprocs": now.Procs}
}

func (d *draft) thrashing(fault rules.Thrashing) {
	now := d.result.Counters.Now()
	d.say("The garbage collector takes %.1f of %s: the program allocates %s a second, and %s is live.",
		fault.Cores, cpus(now.Cores()), words.Size(int64(fault.AllocRate)), words.Size(now.LiveBytes))
	if most := fault.Allocator; most.Amount > 0 {
		d.say("The most, about %s in %s, is allocated in %s.", words.Size(most.Amount), d.span(), most.At)
	}
	d.Advice, d.ask = "Allocate less, or raise GOGC if there is memory to spare.", askAllocations
	if fault.AtLimit {
		d.Advice = fmt.Sprintf("It runs so often to stay under GOMEMLIMIT, which is %s. Raise that, or allocate less.", words.Size(now.LimitBytes))
	}
	d.Evidence = Evidence{"gcCPU": fault.Cores, "allocBytesPerSecond": fault.AllocRate, "liveBytes": now.LiveBytes}
}

func (d *draft) manyThreads(fault rules.ManyThreads) {
	now := d.result.Counters.Now()
	d.say("The process has %s for %s.", words.Count(now.Threads, "thread"), cpus(now.Cores()))
	if fault.Rise != nil {
		d.say("They grew by %s in %s.", words.Number(fault.Rise.Change()), words.Duration(fault.Rise.Span()))
	}
	if fault.InCalls != nil {
		d.say("%s", groupSummary(fault.InCalls))
	}
	d.Advice = "A goroutine holds a thread while it is in a system call, in C, or locked to one. Bound how many can be at once: at 10,000 threads the runtime ends the process."
	d.Evidence, d.ask = Evidence{"threads": now.Threads, "growth": fault.Rise.Change()}, askGoroutines
}

// largest names the function that keeps the most, in a sentence that begins with a space.
func largest(most rules.Most) string {
	return when(most.Amount > 0, fmt.Sprintf(" The most, about %s, was allocated in %s.", words.Size(most.Amount), most.At))
}

func (d *draft) limitEvidence() {
	now := d.result.Counters.Now()
	d.Evidence, d.ask = Evidence{"liveBytes": now.LiveBytes, "memoryLimitBytes": now.LimitBytes, "containerLimitBytes": now.ContainerLimit}, askHeap
}

func (d *draft) heapAtLimit(fault rules.HeapAtLimit) {
	now := d.result.Counters.Now()
	d.say("The heap is at its limit: %s is live and GOMEMLIMIT is %s, so the garbage collector ran %s in %s and took %.1f of %s.%s",
		words.Size(now.LiveBytes), words.Size(now.LimitBytes), words.Count(d.result.Counters.Collections(), "time"), d.span(),
		fault.GCCores, cpus(now.Cores()), largest(fault.Largest))
	d.Advice = "Raise GOMEMLIMIT, and the container's limit with it, or keep less alive."
	d.limitEvidence()
}

func (d *draft) containerFull(fault rules.ContainerFull) {
	now, then := d.result.Counters.Now(), "kills"
	if now.ContainerMax >= 0 && now.ContainerMax != now.ContainerLimit {
		then = "stalls"
	}
	d.say("The container uses %s of its memory limit of %s, past which the kernel %s the process. %s of Go's heap is live.%s",
		words.Size(now.ContainerBytes), words.Size(now.ContainerLimit), then, words.Size(now.LiveBytes), largest(fault.Largest))
	switch {
	case fault.Outside:
		d.say("Go's runtime has only %s in all.", words.Size(now.RuntimeBytes))
		d.Advice = "Find what else takes the memory, which GOMEMLIMIT does not cover: C code, files in memory, or another process in the container."
	case fault.Garbage:
		d.Advice = fmt.Sprintf("Set GOMEMLIMIT to about %s, so that garbage is collected before the limit is reached.", words.Size(now.ContainerLimit/10*8))
	default:
		d.Advice = "Raise the container's limit, or keep less alive."
	}
	d.limitEvidence()
}

func (d *draft) heapLeak(l rules.HeapLeak) {
	rate, size := l.Rise.PerSecond(), l.Rise.Last()
	if l.Holder != nil && l.Function == nil {
		size = l.Holder.Bytes
	}
	growth := fmt.Sprintf("grew by %s in %s, to %s, and still grows by %s a second.",
		words.Size(l.Rise.Change()), words.Duration(l.Rise.Span()), words.Size(size), words.Size(int64(rate)))
	d.Advice = "Find what keeps it alive, and bound or expire that. If it is a cache that is still filling, ask again later."
	switch {
	case l.Function == nil && l.Holder != nil && l.Holder.AllocatedAt.Func != "":
		d.say("Memory allocated in %s %s", l.Holder.AllocatedAt, growth)
	case l.Function == nil && l.Holder != nil:
		d.say("A part of the live heap %s", growth)
	case l.Function == nil:
		d.say("The live heap %s", growth)
		d.Advice += " A heap profile, or a recording with go.heap, says where it is allocated."
	case l.Collected:
		d.say("Memory allocated in %s %s", l.Function.At, growth)
	default:
		d.say("Memory allocated in %s probably %s No collection has looked at it yet, but what this function allocated before has stayed alive.", l.Function.At, growth)
	}
	if l.Holder != nil {
		d.say("It is kept by %s.", l.Holder.Path)
		d.Advice = "Bound or expire what is kept there. If it is a cache that is still filling, ask again later."
	}
	d.say("%s", when(l.Left > 0, fmt.Sprintf("At that pace it reaches the limit of %s in %s.", words.Size(l.Limit), l.Left)))
	d.Evidence, d.ask = Evidence{"growthBytes": l.Rise.Change(), "bytesPerSecond": rate, "bytes": size}, askHeap
}

var fateClauses = [...]string{
	rules.StayedAlive:    "whose earlier allocations stayed alive",
	rules.NeverCollected: "whose allocations no collection has seen",
	rules.PartlyFreed:    "whose earlier allocations were at least partly garbage",
}

// whyGrowthIsUnclear is for a heap that grew with no collection to tell garbage from the
// rest. It says where to look, and the two ways to find out.
func whyGrowthIsUnclear(result *rules.Result, target Target) string {
	const forcedCollection = 2 * time.Minute // the longest that the runtime goes without one, unless GOGC is off
	first, now := result.Counters.Readings[0], result.Counters.Now()
	why := fmt.Sprintf("The heap grew by %s, but %s ran to tell how much of that is garbage.", words.Size(result.HeapGrowth()),
		cmp.Or(when(result.Counters.Collections() > 0, "too few collections"), "no collection"))
	suspects, lead := result.HeapSuspects(), " Allocated meanwhile:"
	for _, p := range suspects[:min(len(suspects), 3)] {
		why, lead = why+fmt.Sprintf("%s about %s in %s, %s", lead, words.Size(p.Allocated), p.At, fateClauses[rules.FateOf(p)]), ";"
	}
	why += when(len(suspects) > 0, ".")

	if result.Info.Origin() != "" {
		return why + " It takes three, so watch for longer."
	}

	perSecond := float64(result.HeapGrowth()) / time.Duration(max(now.At-first.At, 1)).Seconds()
	if between := float64(now.GoalBytes-now.LiveBytes) / perSecond; between > 0 && between < forcedCollection.Seconds() {
		why += fmt.Sprintf(" At this pace one runs about every %.0fs, so watch for %.0f seconds.", between+1, max(1.25*between, result.Span.Length().Seconds())+10)
	} else {
		why += fmt.Sprintf(" Unless GOGC is off, one runs at least every two minutes, so watch for %.0f seconds.", forcedCollection.Seconds()+10)
	}
	ask := questions[askHeap].live
	if target.Server != "" {
		return why + " Or walk the heap, which tells without a collection: " + target.command(target.Server, ask, walkCommand, "")
	}
	return why + " Or ask the running process for " + ask + ", which tells without a collection."
}
