package diag

import "github.com/diagpipe/diagpipe/internal/serve/config"

// WithoutHeapWalk makes the server refuse /heap, which reads all of the process's heap and
// takes a core while it does. The heap profile at /pprof/heap is still served, and so are
// the totals at /heap?walk=false. It also forbids the short walk by which /diagnose and
// /goroutines find the goroutines that nothing can ever wake.
func WithoutHeapWalk() Option {
	return Option{func(cfg *config.Server) error {
		cfg.NoHeapWalk = true
		return nil
	}}
}
