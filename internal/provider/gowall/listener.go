package gowall

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// reportEvery is how often a listener is told of idle goroutines, and of its rate.
// A sample for each in every snapshot would crowd all else out of its recording.
const reportEvery = time.Second

// listener turns snapshots into one session's samples. Each snapshot stands for the
// time that really passed since the one before, so the weights of a goroutine add
// up to the session's length however few snapshots there were.
type listener struct {
	*pipe.Listener
	hz     int
	period time.Duration
	joined int64 // times are by rt.Now

	snapshots int
	due       int64
	covered   int64 // the time up to here has been given to some snapshot
	reported  int64
	idle      map[*place]sample // not yet written
}

func newListener(session *pipe.Listener, hz int, now int64) *listener {
	return &listener{
		Listener: session, hz: hz, period: time.Second / time.Duration(hz),
		joined: now, due: now, covered: now, reported: now, idle: map[*place]sample{},
	}
}

func (l *listener) isDue(now int64) bool { return now >= l.due }

func (l *listener) receive(shot snapshot) {
	if shot.at < l.joined {
		return
	}
	l.snapshots++
	l.due = max(l.due+int64(l.period), shot.at)
	l.cover(shot, shot.at)
	if shot.at-l.reported >= int64(reportEvery) {
		l.report(shot, shot.at)
	}
}

// finish gives the time that is left to the latest snapshot.
func (l *listener) finish(latest snapshot, now int64) {
	l.cover(latest, now)
	l.report(latest, now)
}

// cover lets a snapshot stand for the time up to until.
func (l *listener) cover(shot snapshot, until int64) {
	gap := time.Duration(until - l.covered)
	if gap <= 0 {
		return
	}
	l.covered = until
	for _, t := range shot.tallies {
		if t.busy > 0 {
			l.write(t.place, sample{Weight: gap * time.Duration(t.busy), Goroutines: uint32(t.busy)}, until)
		}
		if t.idle > 0 {
			weight := l.idle[t.place].Weight + gap*time.Duration(t.idle)
			l.idle[t.place] = sample{Weight: weight, Goroutines: uint32(t.idle), Idle: true}
		}
	}
}

func (l *listener) report(shot snapshot, now int64) {
	l.reported = now
	for p, s := range l.idle {
		l.write(p, s, now)
	}
	clear(l.idle)
	l.Note("go.wall rate", l.describeRate(shot, now))
}

func (l *listener) describeRate(shot snapshot, now int64) string {
	if shot.at == 0 {
		return "go.wall took no snapshot."
	}
	if l.snapshots == 0 {
		age := time.Duration(max(l.joined-shot.at, 0)).Round(time.Millisecond)
		return fmt.Sprintf("go.wall had no time for a snapshot, and shows one taken %v before the start; record for longer.", age)
	}
	rate := perSecond(l.snapshots, now-l.joined)
	text := fmt.Sprintf("go.wall looked at %d goroutines %d times, %.3g a second", shot.goroutines, l.snapshots, rate)
	switch {
	case rate >= 0.8*float64(l.hz):
		return text + "."
	case shot.crowded:
		return fmt.Sprintf("%s and not %d, for want of memory; weights go by the real gaps.", text, l.hz)
	case shot.limited:
		return fmt.Sprintf("%s and not %d, to stay within %g%% of the processors; weights go by the real gaps.", text, l.hz, 100*budgetShare)
	}
	return fmt.Sprintf("%s and not %d, since it had to wait for a processor; weights go by the real gaps.", text, l.hz)
}

func (l *listener) write(p *place, s sample, at int64) {
	s.State = p.state.String()
	x := pipe.Extra{Slots: l.Bit, Start: at, Labels: p.labels, Stack: p.stack}
	if p.activity != 0 {
		x.Activity = activity.Resolve(p.activity, at)
	}
	sampleEvent.Emit(pipe.Key{}, s, &x)
}
