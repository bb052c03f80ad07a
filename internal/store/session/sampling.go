package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

const (
	// samplingLease is how long samples are taken after the last call for them.
	samplingLease = 3 * time.Second
	// maxSamplers is how many a session keeps for each measure. The oldest makes way.
	maxSamplers = 32
)

// samplerConfigs has the measures that can be added to a running session. The runtime's CPU
// profiler, whose samples have routes, is lent only to a session that ends soon.
var samplerConfigs = map[string]struct {
	provider string
	duration time.Duration
}{
	event.MeasureCPU.Name:  {"go.cpu", 5 * time.Minute},
	event.MeasureWall.Name: {"go.wall", time.Hour},
}

// sampling holds a session's samplers: sessions that take costly samples for it, only while
// somebody asks. Those of one measure never overlap.
//
// mu is held while a sampler starts, so it comes before any session's other locks.
type sampling struct {
	mu     sync.Mutex
	leases map[string]*lease // by measure
}

type lease struct {
	samplers []*Session // oldest first
	ends     time.Time
	timer    *time.Timer // stops the last sampler
}

// Sample has samples of a measure taken for the next few seconds, and returns the session that
// takes them. If somebody has just stopped that one, it fails, unless restart is set.
func (s *Session) Sample(measure string, restart bool) (*Session, error) {
	kind, ok := samplerConfigs[measure]
	if !ok {
		return nil, fault.Invalid.Errorf("only cpu and wall samples can be added to a session")
	}
	s.sampling.mu.Lock()
	defer s.sampling.mu.Unlock()
	if s.isDone() {
		return nil, fault.Gone.Errorf("session %s has stopped, so no samples can be added to it", s.id)
	}
	l := s.sampling.leases[measure]
	if len(l.samplers) > 0 {
		switch last := l.samplers[len(l.samplers)-1]; {
		case !last.isDone():
			if l.timer.Stop() {
				l.extend(last)
				return last, nil
			}
			last.Stop(ReasonIdle) // as its timer is about to
		case !restart && time.Now().Before(l.ends) && last.reason != ReasonDuration:
			return nil, fault.Gone.Errorf("the session that took %s samples has ended (%s)", measure, last.reason)
		}
	}
	sampler, err := s.store.Start(Config{
		Name: strings.TrimSpace(s.config.Name + " " + measure), Duration: kind.duration,
		Filters: []pipe.Filter{{Name: kind.provider}, {Name: "@request"}}, // requests name the routes of samples
	})
	if err != nil {
		return nil, err
	}
	if l.samplers = append(l.samplers, sampler); len(l.samplers) > maxSamplers {
		l.samplers[0].Delete()
		l.samplers = slices.Delete(l.samplers, 0, 1)
	}
	l.extend(sampler)
	return sampler, nil
}

func newLeases() map[string]*lease {
	leases := map[string]*lease{}
	for measure := range samplerConfigs {
		leases[measure] = &lease{}
	}
	return leases
}

func (l *lease) extend(sampler *Session) {
	l.ends, l.timer = time.Now().Add(samplingLease), afterFunc(samplingLease, func() { sampler.Stop(ReasonIdle) })
}

// samplersOf returns those of a measure that the store still has.
func (s *Session) samplersOf(measure string) (samplers []*Session) {
	s.sampling.mu.Lock()
	if l := s.sampling.leases[measure]; l != nil {
		samplers = slices.Clone(l.samplers)
	}
	s.sampling.mu.Unlock()
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return slices.DeleteFunc(samplers, func(sampler *Session) bool { return sampler.gone != nil })
}

func (s *Session) deleteSamplers() {
	for measure := range samplerConfigs {
		for _, sampler := range s.samplersOf(measure) {
			sampler.Delete()
		}
	}
}

// Samples returns what a profile of one measure is summed from: the session's records, and then
// those of its samplers. While a sampler ran, the session's own samples are left out, so that no
// time counts twice. The records are in time order only within each of those parts.
func (s *Session) Samples(measure string) event.Source {
	if _, ok := samplerConfigs[measure]; !ok {
		return s.Source()
	}
	return event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
		r := &samplesReader{measure: measure}
		needed := o.NeedsStack
		o.NeedsStack = func(record *event.Record) bool { return r.isSample(record) && (needed == nil || needed(record)) }
		r.cursors = []*Cursor{s.Read(ctx, o)}
		for _, sampler := range s.samplersOf(measure) {
			c := sampler.Read(ctx, o)
			if span := c.kept(); span.From < span.To {
				r.cursors, r.spans = append(r.cursors, c), append(r.spans, span)
			} else {
				c.Close()
			}
		}
		return r, r.close, nil
	})
}

// kept returns the part of the cursor's range that its session ran for, and still has.
func (c *Cursor) kept() event.Range {
	s, info := c.session, c.Info()
	return event.Range{From: max(info.Start, s.log.head.Load().timeBefore+s.epoch), To: cmp.Or(info.End, s.Now().UnixNano())}
}

type samplesReader struct {
	measure string
	cursors []*Cursor     // the session's own comes first
	spans   []event.Range // of the others
	at      int
}

func (r *samplesReader) isSample(record *event.Record) bool {
	return record.Schema.IsSample() && record.Schema.Measure.Name == r.measure
}

func (r *samplesReader) Next() (*event.Record, error) {
	for r.at < len(r.cursors) {
		record, err := r.cursors[r.at].Next()
		switch {
		case errors.Is(err, io.EOF):
			r.cursors[r.at].unpacker.Memory.Close() // the next one needs that room
			r.at++
		case err != nil:
			return nil, err
		case r.at > 0 || !r.isSample(record) || !slices.ContainsFunc(r.spans, func(span event.Range) bool { return span.Contains(record.When()) }):
			return record, nil
		}
	}
	return nil, io.EOF
}

func (r *samplesReader) Info() event.Info {
	own, provider := r.cursors[0], samplerConfigs[r.measure].provider
	info := own.Info()
	var sampled int64
	// A session may take a provider that has no engine for it.
	if span := own.kept(); slices.ContainsFunc(info.Notes, func(n event.Note) bool { return n.Subject() == provider && n.Aspect() == event.AspectEngine }) {
		sampled = max(span.To-span.From, 0)
	} else {
		for _, span := range r.spans {
			sampled += span.To - span.From
		}
	}
	info.Unsampled = time.Duration(max(info.End-info.Start-sampled, 0))
	if len(r.cursors) > 1 {
		isOther := func(n event.Note) bool { return n.Subject() != provider }
		others := slices.DeleteFunc(slices.Clone(info.Notes), func(n event.Note) bool { return !isOther(n) })
		info.Notes = append(others, slices.DeleteFunc(slices.Clone(r.cursors[len(r.cursors)-1].Info().Notes), isOther)...)
	}
	if len(r.cursors) > 1 || own.session.config.shared {
		taken := slices.DeleteFunc(info.Taken, func(t event.Taken) bool { return t.Provider == provider })
		info.Taken = event.AddTakenSchema(taken, &event.Schema{Provider: provider, Role: event.RoleSample, Measure: event.Measure{Name: r.measure}})
	}
	return info
}

func (r *samplesReader) close() {
	for _, c := range r.cursors {
		c.Close()
	}
}
