package capture

import "github.com/diagpipe/diagpipe/internal/format/nettrace"

// Describe returns what the header of any recording says, as far as a capture has a place for it.
func Describe(r *nettrace.Reader) Capture {
	var c Capture
	c.describe(r)
	return c
}
