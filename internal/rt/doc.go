// Package rt holds every linkname and every line of assembly in diagpipe, each
// with a portable twin.
//
// The fast files build on linux/amd64 and linux/arm64, for the Go releases that
// they were tested with, unless the tag diag_portable is set. Everything else,
// a newer Go included, gets the twins, so an upgrade never breaks a build.
package rt
