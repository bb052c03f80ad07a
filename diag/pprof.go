package diag

import "github.com/diagpipe/diagpipe/internal/serve/config"

// WithCmdline lets /pprof/cmdline serve the program's command line. It is refused
// otherwise, since arguments may hold secrets.
func WithCmdline() Option {
	return Option{func(cfg *config.Server) error {
		cfg.Cmdline = true
		return nil
	}}
}

// WithBlockProfileRate declares the rate that the host gives
// runtime.SetBlockProfileRate, which Go offers no way to read back. It does not set it.
// Above 0, /pprof/block leaves the rate alone. At 0, it switches the profile on for the
// seconds asked and off again. Without this option it guesses which is right.
func WithBlockProfileRate(rate int) Option {
	return Option{func(cfg *config.Server) error {
		cfg.BlockProfileRate = &rate
		return nil
	}}
}
