package diaghttp

import (
	"errors"
	"fmt"
	"log"

	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// startConfigured starts the work that the host asked for from start-up.
func (s *Server) startConfigured() error {
	var deaths blackbox.Handler
	if len(s.config.CaptureHandlers) > 0 {
		s.handover = startHandover(s)
		s.captures.OnSave, deaths = s.handover.offerCapture, s.handover.offer
	}
	if s.config.BlackBox != "" {
		s.box = blackbox.New(s.config.BlackBox, s.store, deaths)
		s.box.Start()
	}
	if err := s.armConfigured(); err != nil || s.config.Startup == nil {
		return err
	}
	sess, err := s.store.Start(session.Config{Kind: "startup", Name: "start-up", Filters: s.config.Startup.Filters, LongLived: true})
	if err != nil {
		return config.EnvironmentError{Err: fmt.Errorf("DIAG_PROVIDERS: %w", err)}
	}
	if s.config.Startup.Output == "" {
		log.Printf("diag: DIAG_PROVIDERS is set but DIAG_OUTPUT is not, so session %s records to memory only", sess.ID())
		return nil
	}
	s.output, err = capture.StartOutput(s.store.Limit().Caches(), sess, s.config.Startup.Output, func(err error) { log.Printf("diag: DIAG_OUTPUT: %v", err) })
	if err != nil {
		return config.EnvironmentError{Err: fmt.Errorf("DIAG_OUTPUT: %w; name a file that this process can write", err)}
	}
	return nil
}

// finishSaving lets triggers and the start-up trace complete their files, and the handlers take them.
func (s *Server) finishSaving() error {
	err := s.triggers.Close(session.ReasonClosed)
	if s.output != nil {
		err = errors.Join(err, s.output.Close(session.ReasonClosed))
	}
	s.handover.close()
	return err
}
