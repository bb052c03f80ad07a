package diag

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// Option configures a server made by [Mount] or [New].
type Option struct{ apply func(*config.Server) error }

var errPrefix = errors.New("a prefix is a plain path, such as /debug/diag")

// WithPrefix sets the path that the server lives under, in place of /debug/diag.
func WithPrefix(prefix string) Option {
	return Option{func(cfg *config.Server) error {
		trimmed := strings.Trim(prefix, "/")
		clean := path.Clean("/" + trimmed)
		if clean != "/"+trimmed || strings.ContainsAny(prefix, "{}*?#%") || strings.ContainsFunc(prefix, unicode.IsSpace) {
			return fmt.Errorf("WithPrefix(%q): %w", prefix, errPrefix)
		}
		cfg.Prefix = strings.TrimSuffix(clean, "/")
		return nil
	}}
}

// WithToken lets in whoever has the token, from anywhere, and nobody else. Clients
// send it as Authorization: Bearer, or as the password of Basic authentication. White
// space round it is dropped. An empty token keeps the server shut, so a secret that
// failed to load opens nothing. The default is the variable DIAG_TOKEN.
func WithToken(token string) Option {
	return Option{func(cfg *config.Server) error {
		cfg.HasToken, cfg.Token = true, strings.TrimSpace(token)
		return nil
	}}
}

// WithFallbackToken lets in whoever has the token, as well as the person at the machine. It
// is for a demonstration or a tool that makes a token up and prints it, so as to work in one
// command on macOS, on Windows and in a container. It has no effect if the token is empty,
// or if the server has a token or an authorizer.
func WithFallbackToken(token string) Option {
	return Option{func(cfg *config.Server) error {
		cfg.FallbackToken = strings.TrimSpace(token)
		return nil
	}}
}

// WithAuthorizer lets in the requests for which authorize returns nil, from anywhere.
// If there is also a token, or another authorizer, all must pass. The error is not
// shown to the caller.
func WithAuthorizer(authorize func(*http.Request) error) Option {
	return Option{func(cfg *config.Server) error {
		if authorize == nil {
			return errors.New("WithAuthorizer was given nil; pass a function, or leave the option out")
		}
		earlier := cfg.Authorizer
		cfg.Authorizer = func(r *http.Request) error {
			if earlier != nil {
				if err := earlier(r); err != nil {
					return err
				}
			}
			return authorize(r)
		}
		return nil
	}}
}

// WithMemoryLimit bounds the memory that the server's sessions take together. The
// default is the variable DIAG_MEMORY_LIMIT, such as 64MiB; without it, 256 MiB or a
// tenth of the cgroup's limit or of GOMEMLIMIT, whichever is least.
func WithMemoryLimit(bytes int64) Option {
	return Option{func(cfg *config.Server) error {
		if bytes < memory.MinLimit {
			return fmt.Errorf("WithMemoryLimit(%d) is under the least limit of %s; it counts bytes, so write 64<<20 for 64 MiB", bytes, parse.FormatSize(memory.MinLimit))
		}
		cfg.MemoryLimit = bytes
		return nil
	}}
}

// WithCaptureDir sets the folder where triggers save their captures. The default is
// the variable DIAG_CAPTURE_DIR.
func WithCaptureDir(dir string) Option {
	return Option{func(cfg *config.Server) error {
		cfg.CaptureDir = dir
		return nil
	}}
}

// WithoutRuntimeProfiler keeps the server from ever taking the runtime's one CPU
// profiler, for hosts that must always be able to start their own. CPU samples then
// come from perf events where the kernel allows them, and have no labels.
func WithoutRuntimeProfiler() Option {
	return Option{func(cfg *config.Server) error {
		cfg.NoRuntimeProfiler = true
		return nil
	}}
}

// configure applies every option, even after one has failed, so that a shut server
// still has its prefix and its guard. The error is for the options alone.
func configure(opts []Option) (config.Server, error) {
	cfg := config.Server{Prefix: config.DefaultPrefix}
	var mistakes []error
	for _, opt := range opts {
		if opt.apply != nil {
			mistakes = append(mistakes, opt.apply(&cfg))
		}
	}
	cfg.Shut = applyEnvironment(&cfg)
	return cfg, errors.Join(mistakes...)
}

// applyEnvironment fills in what no option set. An empty variable counts as unset.
func applyEnvironment(cfg *config.Server) error {
	if cfg.CaptureDir == "" {
		cfg.CaptureDir = os.Getenv("DIAG_CAPTURE_DIR")
	}
	if cfg.BlackBox == "" {
		cfg.BlackBox = os.Getenv("DIAG_BLACKBOX")
	}
	if token := os.Getenv("DIAG_TOKEN"); token != "" && !cfg.HasToken {
		cfg.HasToken, cfg.Token = true, strings.TrimSpace(token)
		if cfg.Token == "" {
			return errors.New("DIAG_TOKEN holds only white space; set it to a secret, or unset it")
		}
	}
	if text := os.Getenv("DIAG_MEMORY_LIMIT"); text != "" && cfg.MemoryLimit == 0 {
		limit, err := parse.Size(text)
		if err != nil {
			return fmt.Errorf("DIAG_MEMORY_LIMIT: %w", err)
		}
		if limit < memory.MinLimit {
			return fmt.Errorf("DIAG_MEMORY_LIMIT: %s is under the least limit of %s; give it a unit, as in 64MiB", parse.Quote(text), parse.FormatSize(memory.MinLimit))
		}
		cfg.MemoryLimit = limit
	}
	return applyQuotaVariable(cfg)
}
