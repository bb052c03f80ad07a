package diag

import "github.com/diagpipe/diagpipe/internal/serve/config"

// WithBlackBox keeps the process's last minute in the folder dir: its requests, calls, logs,
// counters and profiles. If it dies without [Server.Close], the next start logs how, and lists
// the death among the captures; diagpipe diagnose reads the folder without one. The default
// is the variable DIAG_BLACKBOX.
//
// Processes may share the folder. A disk that is full or fails costs only the recording. A
// crash output that the program sets with [runtime/debug.SetCrashOutput] keeps working;
// with a Go newer than 1.27, set it after the server is made. To keep a last error, as of [log.Fatal], the
// black box stands before the log package's output, and passes on all that is written.
func WithBlackBox(dir string) Option {
	return Option{func(cfg *config.Server) error {
		cfg.BlackBox = dir
		return nil
	}}
}
