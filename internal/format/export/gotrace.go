package export

import (
	"fmt"
	"io"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// writeGoTrace writes the execution trace that a recording holds. go tool trace
// refuses a file with a gap in it, so this is the last unbroken stretch.
func writeGoTrace(w io.Writer, src event.Reader, o Options) error {
	var pieces gotrace.Assembler
	var run []*gotrace.Generation
	broken := false
	for r, err := range event.Records(src) {
		if err != nil {
			return err
		}
		if g := pieces.Add(r); g != nil {
			if n := len(run); n > 0 && g.Number != run[n-1].Number+1 {
				run, broken = nil, true
			}
			run = append(run, g)
		}
	}
	if len(run) == 0 {
		return noGoTrace(src.Info())
	}
	if broken {
		o.tell([]string{fmt.Sprintf("The execution trace has gaps, so this is only the part from %s: to get an earlier one, give from and to.",
			time.Unix(0, run[0].From).UTC().Format(time.RFC3339Nano))})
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

func noGoTrace(info event.Info) error {
	for _, note := range info.Notes {
		if note.Subject() == gotrace.Provider {
			return fault.Conflict.Errorf("this recording has no execution trace. %s", note.Text)
		}
	}
	return fault.Invalid.Errorf("this recording has no execution trace, or none in that range: record with %s among the providers", gotrace.Provider)
}
