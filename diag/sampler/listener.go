package sampler

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// The topics of a session's notes.
const (
	engineTopic  = "go.cpu engine"
	missingTopic = "go.cpu"
	changeTopic  = "go.cpu engine change"
	gapTopic     = "go.cpu gap"
	caveatTopic  = "go.cpu caveat"
	rateTopic    = "go.cpu rate"
)

// listener is one session that takes CPU samples.
type listener struct {
	*pipe.Listener
	emit  emitFunc
	hz    int
	asked *kind // nil leaves the choice to us

	// Under process's lock.
	feed       *feed // nil while no engine works
	passedOver []pipe.Fallback
	lostEngine *pipe.Fallback // the last that failed under it
	lostAt     time.Time

	// Under its feed's lock.
	thinner thinner
	got     tally
}

func periodOf(hz int) time.Duration { return time.Second / time.Duration(hz) }

// noteEngine tells the session which engine it has, and why.
func (l *listener) noteEngine() {
	k := l.feed.kind
	text := fmt.Sprintf("CPU samples are taken by the %s engine at %d Hz", k.name, min(l.hz, k.maxHz))
	if l.hz > k.maxHz {
		text += fmt.Sprintf(" (its highest rate; %d Hz was asked for)", l.hz)
	}
	switch {
	case len(l.passedOver) > 0:
		text += "; " + reasons(l.passedOver)
	case l.lostEngine != nil:
		text += ", since the " + l.lostEngine.Engine + " engine stopped"
	case l.asked != nil:
		text += ", as asked"
	case l.LongLived:
		text += ", which leaves the runtime's CPU profiler to the host during a long session"
	default:
		text += " (the default engine)"
	}
	l.Note(engineTopic, text+".")
}

// noteRate tells a session that has ended if it got clearly fewer samples than
// its engine promised.
func (l *listener) noteRate() {
	const enoughToTell = 50 // periods of CPU time
	if l.feed == nil {
		return
	}
	promised := min(l.hz, l.feed.kind.maxHz)
	if l.got.weight >= enoughToTell*periodOf(promised) && l.got.hz() < 0.8*float64(promised) {
		l.Note(rateTopic, fmt.Sprintf("The sampler achieved %.0f Hz of %d. Each sample weighs the time that it stands for, so the totals hold.",
			l.got.hz(), promised))
	}
}

// tally adds up samples.
type tally struct {
	count  int64
	weight time.Duration
}

func (t *tally) add(weight time.Duration) {
	t.count++
	t.weight += weight
}

// hz returns the samples per second of CPU time.
func (t *tally) hz() float64 {
	if t.weight <= 0 {
		return 0
	}
	return float64(t.count) / t.weight.Seconds()
}

// thinner lowers the rate of a stream of samples and keeps its total.
//
// It lays their weights end to end, cuts that line into periods, and keeps the
// sample that covers a random point of each. Keeping every tenth instead would
// see only one of two threads that take turns.
type thinner struct {
	period time.Duration
	at     time.Duration // how far the samples reach, from the start of the point's period
	point  time.Duration
}

func newThinner(hz int) thinner {
	period := periodOf(hz)
	return thinner{period: period, point: rand.N(period)}
}

// take returns the weight with which to keep the next sample, or 0 to drop it.
func (t *thinner) take(weight time.Duration) time.Duration {
	if weight >= t.period {
		return weight
	}
	var kept time.Duration
	for t.at += weight; t.at > t.point; t.point = rand.N(t.period) {
		t.at -= t.period
		kept += t.period
	}
	return kept
}
