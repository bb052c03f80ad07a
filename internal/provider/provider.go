// Package provider is the list of the built-in providers. Each declares itself when its
// package is loaded, so whatever starts sessions imports this package, and adding a
// provider takes one line here.
package provider

import (
	_ "github.com/diagpipe/diagpipe/diag/sampler"                    // go.cpu
	_ "github.com/diagpipe/diagpipe/internal/provider/godescriptors" // go.descriptors
	_ "github.com/diagpipe/diagpipe/internal/provider/gogoroutines"  // go.goroutines
	_ "github.com/diagpipe/diagpipe/internal/provider/goheap"        // go.heap
	_ "github.com/diagpipe/diagpipe/internal/provider/goholders"     // go.holders
	_ "github.com/diagpipe/diagpipe/internal/provider/gohttp"        // go.http
	_ "github.com/diagpipe/diagpipe/internal/provider/golog"         // go.log
	_ "github.com/diagpipe/diagpipe/internal/provider/gomemory"      // go.memory
	_ "github.com/diagpipe/diagpipe/internal/provider/goruntime"     // go.runtime
	_ "github.com/diagpipe/diagpipe/internal/provider/gosched"       // go.sched
	_ "github.com/diagpipe/diagpipe/internal/provider/gowaits"       // go.waits
	_ "github.com/diagpipe/diagpipe/internal/provider/gowall"        // go.wall
)
