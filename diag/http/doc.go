// Package diaghttp is the HTTP face of diagpipe. Programs use it through
// [github.com/diagpipe/diagpipe/diag.Mount]; nothing here is for them to call.
//
// Every request takes one path:
//
//  1. The prefix is cut off, wherever the host has put us (prefix.go).
//  2. The guard admits or refuses it (guard.go, origin.go).
//  3. chi finds its route in the table that /openapi.json is also made from (routes.go).
//  4. Its parameters are gathered from query and body (input.go), and checked
//     against those that the route declares (params.go).
//  5. The handler runs. It returns an error, and one place turns that into a
//     response (problem.go).
//
// The connection is the host's, with the host's timeouts, wrappers and shutdown. A
// handler that takes long or writes much calls beginLongResponse first, which lifts
// the host's timeouts and counts it as a stream (longresponse.go). One that analyses a
// recording finds it with call.source (source.go), and takes a turn and memory (work.go).
package diaghttp
