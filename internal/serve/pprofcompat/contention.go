package pprofcompat

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// Every contended unlock is recorded, which costs little beside the wait it ends.
	mutexFraction = 1
	// Shorter waits are sampled and scaled up.
	blockRate = 10 * time.Microsecond
	// blockProbe is a wait that any block rate up to this length must record.
	blockProbe = 10 * time.Millisecond
)

// knob is a setting of the runtime that overlapping windows share. The first to
// open turns it on unless the host has, and the last to close turns it off again.
type knob struct {
	mu      sync.Mutex
	windows int  // that rely on our having turned it on
	touched bool // we have at some time
}

var mutexKnob, blockKnob knob

// open reports whether the setting is ours. hostHasIt is called under k.mu.
func (k *knob) open(hostHasIt func() bool, on, off func()) (ours bool, restore func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.windows == 0 {
		if hostHasIt() {
			return false, func() {}
		}
		on()
		k.touched = true
	}
	k.windows++
	return true, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.windows--; k.windows == 0 {
			off()
		}
	}
}

// switchOn makes sure that a contention profile records, and says at whose rate.
func (r Request) switchOn() (note string, restore func()) {
	switch r.Profile.Name() {
	case "mutex":
		return switchMutexOn()
	case "block":
		return switchBlockOn(r.BlockRate)
	}
	return "", func() {}
}

func switchMutexOn() (note string, restore func()) {
	current := func() int { return runtime.SetMutexProfileFraction(-1) }
	ours, restore := mutexKnob.open(
		func() bool { return current() > 0 },
		func() { runtime.SetMutexProfileFraction(mutexFraction) },
		func() {
			if current() == mutexFraction { // or else the host has set it since
				runtime.SetMutexProfileFraction(0)
			}
		})
	if ours {
		return "The mutex profile was switched on for this window.", restore
	}
	return fmt.Sprintf("The mutex profile ran at the host's own fraction of 1 in %d.", current()), restore
}

func switchBlockOn(declared *int) (note string, restore func()) {
	if declared != nil && *declared > 0 {
		return fmt.Sprintf("The block profile ran at the host's own rate of %d ns.", *declared), func() {}
	}
	ours, restore := blockKnob.open(
		func() bool { return declared == nil && blockProfileIsFilling(blockKnob.touched) },
		func() { runtime.SetBlockProfileRate(int(blockRate)) },
		func() { runtime.SetBlockProfileRate(0) })
	if ours {
		return fmt.Sprintf("The block profile was switched on for this window, at a rate of %v. Waits that began before it are missing.", blockRate), restore
	}
	return "The host seems to run the block profile itself, so its rate was left alone. If it does not, say so with diag.WithBlockProfileRate(0).", restore
}

// blockProfileIsFilling guesses whether the host has set a rate, which the runtime
// will not tell. Old records are evidence only if none can be of our own making.
func blockProfileIsFilling(filledByUs bool) bool {
	before := blockEvents()
	if before > 0 && !filledByUs {
		return true
	}
	<-time.After(blockProbe) // time.Sleep does not count as blocking
	return blockEvents() > before
}

func blockEvents() (count int64) {
	var records []runtime.BlockProfileRecord
	n, ok := runtime.BlockProfile(nil)
	for !ok {
		records = make([]runtime.BlockProfileRecord, n+16)
		n, ok = runtime.BlockProfile(records)
	}
	for i := range records[:n] {
		count += records[i].Count
	}
	return count
}
