// Package auto gives a program its diagnostics with one import, and no HTTP server:
//
//	import _ "github.com/diagpipe/diagpipe/diag/auto"
//
// Every route is served on a Unix socket that only the program's user can open. "diagpipe ps" lists
// such processes, and the other commands take one as pid:1234. The DIAG_ variables apply.
//
// It opens no port, and in a test keeps no goroutine while nobody calls. If it cannot make the socket, it logs
// why and the program goes on. If the program makes a server with [diag.Mount] or [diag.New], the
// socket leads to that one, past the program's listener, middleware, token and authorizer.
package auto

import (
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

func init() { diag.ServeSocket(pipe.Key{}) }
