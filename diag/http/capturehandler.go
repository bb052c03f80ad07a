package diaghttp

import (
	"cmp"
	"context"
	"io"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

const (
	maxWaitingCaptures = 64
	handlerTime        = 5 * time.Minute
	// handlerGrace is how long Close lets the handlers go on.
	handlerGrace = 2 * time.Second
)

// handover gives saved captures to the host's handlers, one at a time. Whoever saves never
// waits for it. A nil *handover stands for a host with no handler.
type handover struct {
	server *Server
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	mu     sync.Mutex
	queue  chan waitingCapture
	closed bool
}

type waitingCapture struct {
	id   string
	done func(handled bool)
}

func startHandover(s *Server) *handover {
	h := &handover{server: s, done: make(chan struct{}), queue: make(chan waitingCapture, maxWaitingCaptures)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(h.done)
		for w := range h.queue {
			if h.ctx.Err() == nil {
				_ = fault.Contain("handing over a capture", func() { h.handle(w.id) }) // GET /info shows a panic
			}
			w.done(h.ctx.Err() == nil)
		}
	}()
	return h
}

// offer queues a capture. It has the type of [blackbox.Handler].
func (h *handover) offer(id string, done func(handled bool)) {
	h.mu.Lock()
	queued := !h.closed && len(h.queue) < cap(h.queue)
	if queued {
		h.queue <- waitingCapture{id, done}
	}
	h.mu.Unlock()
	if !queued {
		done(false)
	}
}

func (h *handover) offerCapture(id string) {
	h.offer(id, func(handled bool) {
		if !handled {
			log.Printf("diag: the capture handler was too slow to take capture %s", id)
		}
	})
}

func (h *handover) close() {
	if h == nil {
		return
	}
	h.mu.Lock()
	h.closed = true
	close(h.queue)
	h.mu.Unlock()
	for range 2 { // once for the handlers, and once for the goroutine to give back what they did not take
		select {
		case <-h.done:
		case <-time.After(handlerGrace):
		}
		h.cancel()
	}
}

func (h *handover) handle(id string) {
	ctx, cancel := context.WithTimeout(h.ctx, handlerTime)
	defer cancel()
	saved, err := h.server.describeSaved(ctx, id)
	if err != nil {
		log.Printf("diag: the capture handler gets capture %s without findings: %v", id, err)
	}
	if saved.Death && !slices.ContainsFunc(saved.Findings, isSignOfFault) {
		return
	}
	for _, handle := range h.server.config.CaptureHandlers {
		// A goroutine of its own, since a handler may also call runtime.Goexit or never return.
		returned := make(chan struct{})
		go func() {
			defer close(returned)
			if err := fault.Contain("the capture handler", func() { handle(ctx, saved) }); err != nil {
				log.Printf("diag: %v", err)
			}
		}()
		select {
		case <-returned:
		case <-ctx.Done():
		}
	}
}

// isSignOfFault tells a death from an ordinary stop, which handlers do not get. A process that
// stops in the ordinary way may well have had a slow request.
func isSignOfFault(f *render.Finding) bool {
	return f.Kind == "death" && f.Severity != rules.Note
}

// describeSaved diagnoses a capture. After an error the result still has its id and Open.
func (s *Server) describeSaved(ctx context.Context, id string) (config.Saved, error) {
	saved := config.Saved{ID: id, Open: func() (io.ReadCloser, error) { return s.download(id) }}
	found, err := s.openCapture(id)
	if err != nil {
		return saved, err
	}
	defer found.close()
	if saved.Death = found.Death != nil; !saved.Death {
		saved.TraceID = traceOfEvent(ctx, found, found.Seq)
	} else if r := found.Death.Request; r != nil {
		saved.TraceID = r.TraceID
	}
	tables := memory.NewAccount(s.store.Limit().Reads(), 0)
	defer tables.Close()
	report, err := analysis.Diagnose(ctx, &model.Source{Source: found, Memory: tables}, event.Range{}, render.Target{})
	if err != nil {
		if saved.Death && !found.Death.IsQuiet() {
			severity := rules.Critical
			if found.Death.Doubt != "" {
				severity = rules.Warning
			}
			saved.Findings = []*render.Finding{{Kind: "death", Severity: severity, Summary: found.Death.Summary}}
		}
		return saved, err
	}
	saved.Findings = report.Findings
	for _, f := range report.Findings {
		// A death's trace is that of the request which crashed it, or none.
		if trace, _ := f.Evidence["traceId"].(string); !saved.Death {
			saved.TraceID = cmp.Or(saved.TraceID, trace)
		}
	}
	return saved, nil
}

// traceOfEvent returns the trace id of an event, or of the request that it happened in, or "".
func traceOfEvent(ctx context.Context, src event.Source, seq uint64) (trace string) {
	var within uint64
	_, _ = event.Scan(ctx, src, event.ReadOptions{After: max(seq, 1) - 1}, func(r *event.Record) { // the diagnosis reports a failure
		if r.Seq == seq || r.Ends && r.Activity == within && within != 0 {
			if trace, within = cmp.Or(trace, r.Work().TraceID()), r.Activity; r.Ends {
				within = r.Parent
			}
		}
	})
	return trace
}

// download returns a capture as one NetTrace file. A death's is made as it is read.
func (s *Server) download(id string) (io.ReadCloser, error) {
	found, err := s.openCapture(id)
	if err != nil {
		return nil, err
	}
	write := func(w io.Writer) error {
		if found.stored != nil {
			_, err := io.Copy(w, found.stored())
			return err
		}
		events, done, err := found.Read(context.Background(), event.ReadOptions{Bulk: true})
		if err != nil {
			return err
		}
		defer done()
		tables := memory.NewAccount(s.store.Limit().Caches(), 0)
		defer tables.Close()
		return nettrace.WriteWith(w, events, nettrace.Options{Memory: tables})
	}
	r, w := io.Pipe()
	go func() {
		defer found.close()
		var err error
		panicked := fault.Contain("reading a capture", func() { err = write(w) })
		w.CloseWithError(cmp.Or(err, panicked))
	}()
	return r, nil
}
