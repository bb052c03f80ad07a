package redact

import "github.com/diagpipe/diagpipe/internal/secret"

// Path returns a URL's path with "[redacted]" for each part that may be a token. Numbers,
// words and slugs stay.
func Path(path string) string { return secret.Path(path) }
