package diag

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// startupTaken says that a server has taken up DIAG_PROVIDERS and DIAG_OUTPUT. They
// name one file, so they are for the process's first server alone.
var startupTaken atomic.Bool

// takeStartup gives the trace that the environment asks for to the first server that can run.
func takeStartup(cfg *config.Server) {
	providers, output := os.Getenv("DIAG_PROVIDERS"), os.Getenv("DIAG_OUTPUT")
	if providers == "" && output == "" || cfg.Shut != nil || startupTaken.Swap(true) {
		return
	}
	filters, err := parse.Providers(cmp.Or(providers, config.DefaultProviders))
	if err != nil {
		cfg.Shut = fmt.Errorf("DIAG_PROVIDERS: %w", err)
		return
	}
	cfg.Startup = &config.Startup{Filters: filters, Output: output}
}
