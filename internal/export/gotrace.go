package export

import (
	"fmt"
	"io"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// stretch is the latest generations of a trace that follow one another and fit in memory.
// It is the budget of their assembler, and makes room by dropping the oldest.
type stretch struct {
	account     *memory.Account
	generations []*gotrace.Generation
	broken      bool // earlier ones were dropped because of a gap
	crowded     bool // or for room
}

func (s *stretch) Reserve(bytes int64) bool {
	for !s.account.Reserve(bytes) {
		if s.crowded = true; len(s.generations) == 0 {
			return false
		}
		s.dropOldest()
	}
	return true
}

func (s *stretch) Release(bytes int64) { s.account.Release(bytes) }

func (s *stretch) dropOldest() {
	s.Release(int64(len(s.generations[0].Data)))
	s.generations[0], s.generations = nil, s.generations[1:]
}

func (s *stretch) add(g *gotrace.Generation) {
	for n := len(s.generations); n > 0 && g.Number != s.generations[n-1].Number+1; n-- {
		s.dropOldest()
		s.broken = true
	}
	s.generations = append(s.generations, g)
}

// writeGoTrace writes the execution trace that a recording holds. go tool trace
// refuses a file with a gap in it, so this is the last unbroken stretch.
func writeGoTrace(w io.Writer, src event.Reader, o Options) error {
	last := &stretch{account: o.Memory}
	pieces := gotrace.Assembler{Memory: last}
	for r, err := range event.Records(src) {
		if err != nil {
			return err
		}
		if g := pieces.Add(r); g != nil {
			last.add(g)
		}
	}
	run := last.generations
	switch {
	case len(run) == 0 && last.crowded:
		return fmt.Errorf("%w: %s", gotrace.ErrNoRoom, wholeTraceAdvice)
	case len(run) == 0:
		return noGoTrace(src.Info())
	}
	from := time.Unix(0, run[0].From).UTC().Format(time.RFC3339Nano)
	if last.crowded {
		o.tell([]string{fmt.Sprintf("The server's memory limit had room only for the execution trace from %s: %s.", from, wholeTraceAdvice)})
	} else if last.broken {
		o.tell([]string{fmt.Sprintf("The execution trace has gaps, so this is only the part from %s: to get an earlier one, give from and to.", from)})
	}
	for i, g := range run {
		data := g.Data
		if i > 0 {
			data = data[gotrace.HeaderSize:]
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

const wholeTraceAdvice = "try again when other downloads have ended, or download the recording and convert it with the diagpipe command"

func noGoTrace(info event.Info) error {
	for _, note := range info.Notes {
		if note.Subject() == gotrace.Provider {
			return fault.Conflict.Errorf("this recording has no execution trace. %s", note.Text)
		}
	}
	return fault.Invalid.Errorf("this recording has no execution trace, or none in that range: record with %s among the providers", gotrace.Provider)
}
