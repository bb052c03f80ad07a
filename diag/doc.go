// Package diag embeds a diagnostics server in a Go program. With it mounted, the
// running process can be traced, profiled and asked why a request was slow, from
// curl, a browser, go tool pprof or the diagpipe command.
//
//	mux := http.NewServeMux()
//	d := diag.Mount(mux) // serves /debug/diag/
//	defer d.Close()
//	http.ListenAndServe(":8080", diag.Middleware(mux))
//
// Mounting starts no goroutine and changes no runtime setting. Work begins when
// somebody starts a session, and ends with the last one.
//
// # Who gets in
//
// By default, only the person at the machine: on Linux, a program of the process's own user
// that is neither the service, nor its child, nor a proxy. For anything else, and in
// production, set DIAG_TOKEN or pass [WithToken] or [WithAuthorizer]. Requests that a
// browser makes for another origin are always refused.
//
// # What can be recorded
//
// CPU and wall-clock samples and the runtime's counters need nothing more.
// [Middleware] and [Transport] add HTTP requests, and [LogHandler] adds log records.
// Events of your own are declared with package
// [github.com/diagpipe/diagpipe/diag/eventpipe], which a library can import alone.
package diag
