package trigger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// retryPause keeps a rule with no cool-down from hammering a disk that fails.
const retryPause = time.Second

// watcher runs one rule. Its goroutine alone changes status, and ends with its session.
type watcher struct {
	id       string
	rule     Rule
	session  *session.Session // nil if it could not start
	captures *capture.Store
	done     chan struct{}

	mu     sync.Mutex
	status Status
}

func newWatcher(rule Rule, sess *session.Session, captures *capture.Store) *watcher {
	w := &watcher{rule: rule, session: sess, captures: captures, done: make(chan struct{}), status: Status{
		Name: rule.Name, Providers: parse.FormatProviders(rule.Filters), When: rule.When.String(),
		For: rule.For, Before: rule.Before, After: rule.After, Cooldown: rule.Cooldown, Limit: rule.Limit,
		State: Armed, Created: time.Now().UTC(),
	}}
	if sess != nil {
		w.status.Session = sess.ID()
	}
	return w
}

func (w *watcher) update(change func(*Status)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.status)
}

func (w *watcher) snapshot() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.status
	s.ID = w.id
	if s.State == Armed && w.session != nil && w.session.Now().Before(s.CooldownUntil) {
		s.State = Cooling
	} else {
		s.CooldownUntil = time.Time{}
	}
	return s
}

func (w *watcher) stopped(cause error) {
	w.update(func(s *Status) { s.State, s.Error, s.ErrorTime = Stopped, cause.Error(), time.Now().UTC() })
}

func (w *watcher) run() {
	defer close(w.done)
	var err error
	panicked := fault.Contain("a trigger", func() {
		defer w.session.Stop("trigger stopped")
		if err = w.watch(); err == nil {
			w.session.Delete()
		}
	})
	if err = errors.Join(err, panicked); err != nil {
		w.stopped(err)
		return
	}
	w.update(func(s *Status) { s.State, s.Session = Done, "" })
}

// watch follows the session until the rule reaches its limit, or else says why not.
func (w *watcher) watch() error {
	detector := newDetector(&w.rule)
	// A capture keeps the event that fired it, with its stack.
	mayFire := func(r *event.Record) bool { return detector.concerns(r.Schema) }
	cursor := w.session.Read(context.Background(), event.ReadOptions{Follow: true, NeedsStack: mayFire})
	defer cursor.Close()
	var quietUntil int64
	for r, err := range event.Records(cursor) {
		switch {
		case err != nil:
			return fmt.Errorf("its session is gone, so add the trigger again: %w", err)
		case r.Schema == event.EndSchema:
			return fmt.Errorf("its session was ended (%s), so add the trigger again", r.Values()["reason"])
		case r.Schema == event.LostSchema && r.Time >= quietUntil:
			count, _ := r.Lost()
			w.update(func(s *Status) { s.Missed += count })
		}
		began, met := detector.see(r)
		if !met {
			continue
		}
		if r.Time < quietUntil {
			w.update(func(s *Status) { s.Suppressed++ })
			continue
		}
		var last bool
		if quietUntil, last = w.fire(r, began); last {
			return nil
		}
	}
	return errors.New("its session is gone, so add the trigger again")
}

// fire saves the window round r. It returns when the rule may fire again, and
// whether it has reached its limit. A failure uses up none of the limit and gives
// none back, and is followed by the cool-down all the same.
func (w *watcher) fire(r *event.Record, began int64) (quietUntil int64, last bool) {
	cause := capture.Cause{Trigger: w.id, When: w.rule.When.String(), Time: time.Unix(0, r.Time).UTC(), Seq: r.Seq}
	end := r.Time + int64(w.rule.After) + 1
	w.update(func(s *Status) {
		s.State, s.LastFired = Capturing, cause.Time
		s.Fired++
	})
	m := moment{seq: r.Seq, began: began, time: r.Time, record: *r}
	m.record.Payload = slices.Clone(r.Payload)
	id, err := w.save(cause, m)

	quietUntil = end + int64(w.rule.Cooldown)
	if err != nil {
		quietUntil = max(quietUntil, end+int64(retryPause))
	}
	w.update(func(s *Status) {
		if err != nil {
			s.Failed++
			s.Error, s.ErrorTime = "cannot save the capture: "+err.Error(), time.Now().UTC()
		} else {
			s.Saved++
			s.LastCapture, s.Error, s.ErrorTime = id, "", time.Time{}
		}
		if last = s.Limit > 0 && s.Saved >= s.Limit; !last {
			s.State, s.CooldownUntil = Armed, time.Unix(0, quietUntil).UTC()
		}
	})
	select {
	case <-w.session.Done(): // whoever ended it is waiting, so this capture was the last
		return math.MaxInt64, last
	default:
		return quietUntil, last
	}
}

func (w *watcher) save(cause capture.Cause, m moment) (id string, err error) {
	size := w.captures.Quota()
	if w.captures.IsInMemory() {
		// Not all that there is, since the session goes on recording meanwhile.
		size = min(size, w.session.Store().Obtainable()/4*3)
	}
	src := openWindow(w.session, m, &w.rule, size)
	defer src.close()
	panicked := fault.Contain("saving a capture", func() { id, err = w.captures.Save(cause, src, &src.room.written) })
	return id, errors.Join(err, panicked)
}
