package diaghttp

import (
	"errors"
	"fmt"
	"log"

	"github.com/diagpipe/diagpipe/internal/capture"
	"github.com/diagpipe/diagpipe/internal/config"
	"github.com/diagpipe/diagpipe/internal/recording"
)

// startConfigured starts the work that the host asked for from start-up.
func (s *Server) startConfigured() error {
	if err := s.armConfigured(); err != nil || s.config.Startup == nil {
		return err
	}
	session, err := s.store.Start(recording.Config{Kind: "startup", Name: "start-up", Filters: s.config.Startup.Filters, LongLived: true})
	if err != nil {
		return config.EnvironmentError{Err: fmt.Errorf("DIAG_PROVIDERS: %w", err)}
	}
	if s.config.Startup.Output == "" {
		log.Printf("diag: DIAG_PROVIDERS is set but DIAG_OUTPUT is not, so session %s records to memory only", session.ID())
		return nil
	}
	s.output, err = capture.StartOutput(s.store, session, s.config.Startup.Output, func(err error) { log.Printf("diag: DIAG_OUTPUT: %v", err) })
	if err != nil {
		return config.EnvironmentError{Err: fmt.Errorf("DIAG_OUTPUT: %w; name a file that this process can write", err)}
	}
	return nil
}

// finishSaving lets triggers and the start-up trace complete their files.
func (s *Server) finishSaving() error {
	err := s.triggers.Close(recording.ReasonClosed)
	if s.output != nil {
		err = errors.Join(err, s.output.Close(recording.ReasonClosed))
	}
	return err
}
