package diag

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// WithUserPackages counts more packages as the host's own code, which answers point
// at, and not as libraries, which they only name. By default that is package main and
// the main module. Each import path stands for the packages below it too, so
// "github.com/acme" takes in every module of that organization. Recordings carry the list.
func WithUserPackages(importPaths ...string) Option {
	return Option{func(cfg *config.Server) error {
		for _, given := range importPaths {
			path := strings.TrimSpace(given)
			path = strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(path, "..."), "*"), "/")
			if path == "" || strings.ContainsFunc(path, unicode.IsSpace) || strings.ContainsAny(path, ",:*") {
				return fmt.Errorf("WithUserPackages(%q): write one import path to an argument, such as github.com/acme/billing", given)
			}
			cfg.UserPackages = append(cfg.UserPackages, path)
		}
		frames.AddUserPackages(cfg.UserPackages) // for wall samples, which all servers share
		return nil
	}}
}
