package sampler

import (
	"errors"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// SampleIntoTrace keeps the runtime's profiler sampling at hz or more, so that its samples go
// into the execution trace. It gives the session no events. It is for diagpipe's own use.
func SampleIntoTrace(_ pipe.Key, session *pipe.Listener, hz int) (release func(), err error) {
	if session.LongLived {
		return nil, errors.New("a session with no end leaves the runtime's CPU profiler to the host")
	}
	for _, k := range []*kind{signalKind, pprofKind} {
		silent := &pipe.Listener{
			Arguments: map[string]string{"hz": strconv.Itoa(hz), "engine": k.name},
			Policy:    session.Policy, Owner: noOwner{session.Owner},
		}
		if release, err = start(silent, emitSample); err == nil {
			return release, nil
		}
	}
	if err := whyNoProfiler(session.Policy); err != nil {
		return nil, err
	}
	return nil, errProfilerInUse
}

// noOwner keeps from a session what concerns samples that it does not get.
type noOwner struct{ pipe.Owner }

func (noOwner) Note(string, string) {}
func (noOwner) Drop(uint64)         {}
