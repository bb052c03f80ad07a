//go:build !linux && !darwin

package socket

import (
	"errors"
	"net/http"
)

var errUnsupported = errors.New("only Linux and macOS have the private socket; use diag.Mount, and the server's URL")

// Serve fails on this system.
func Serve(*http.Server) error { return errUnsupported }

// List fails on this system.
func List() ([]Process, error) { return nil, errUnsupported }

// Find fails on this system.
func Find(int) (Process, error) { return Process{}, errUnsupported }

func peerOf(int) int { return 0 }
