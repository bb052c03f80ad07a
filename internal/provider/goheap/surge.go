package goheap

import (
	"runtime/metrics"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

const surgeCheckEvery = 50 * time.Millisecond

// surge notices a sudden growth of the runtime's memory, which may get the process killed
// before the next report is due. A nil *surge notices none.
type surge struct {
	least   int64
	base    int64 // the least memory since the last surge
	samples []metrics.Sample
}

func surgeOf(l *pipe.Listener) (*surge, error) {
	text, ok := l.Arguments["surge"]
	if !ok {
		return nil, nil
	}
	least, err := parse.Size(text)
	if err != nil || least < 1<<20 {
		return nil, fault.Invalid.Errorf("%s's surge is %s; give a size from 1MiB, such as surge=16MiB", Name, parse.Quote(text))
	}
	s := &surge{least: least, samples: []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}}
	s.base = s.read()
	return s, nil
}

func (s *surge) read() int64 {
	metrics.Read(s.samples)
	return int64(s.samples[0].Value.Uint64() - s.samples[1].Value.Uint64())
}

// checks returns the times at which to call hasCome.
func (s *surge) checks() (times <-chan time.Time, stop func()) {
	if s == nil {
		return nil, func() {}
	}
	ticker := time.NewTicker(surgeCheckEvery)
	return ticker.C, ticker.Stop
}

func (s *surge) hasCome() bool {
	now := s.read()
	come := now-s.base >= max(s.least, s.base/20)
	if come || now < s.base {
		s.base = now
	}
	return come
}
