// Package frames reads meaning from call stacks. It is the only code that knows
// functions and packages by name, our own included.
//
// A stack is a slice of [event.Frame], leaf first. The package answers four questions:
//
//   - Whose code is this? [Program.Owner] says the user's, the standard library's,
//     diagpipe's or a library's. [Program.Site] finds the user's innermost frame and
//     the library that it called.
//     Where the user's code is only a shell round a server, the server's stands in ([Program.In]).
//   - What is it called? [Short] names a function as people import it.
//   - What is it doing? [WaitOf] names the wait of a parked goroutine, and [TraitsOf]
//     finds the functions that mean something, such as an HTTP round trip.
//   - Is it work? [Program.Idleness] tells waiting for work from waiting during work.
//
// The answers come from two tables: patterns.go lists functions, and libraries.go lists
// packages. To teach diagpipe a function or a library, add a row. A library with no row
// is still found, and is named by its import path. e2e/libraries checks every row against
// the real library.
package frames
