package export

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// Printable is [words.Printable].
func Printable(s string) string { return words.Printable(s) }

// ShortDuration writes d to about three digits, in one unit.
func ShortDuration(d time.Duration) string { return profile.ShortDuration(d) }
