package profile

import (
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/words"
)

// The units that are scaled, as pprof names them. Any other is written as a number.
const (
	unitNanoseconds = "nanoseconds"
	unitBytes       = "bytes"
)

// Amount writes a weight of some unit as one word, such as 1.25s or 412MiB.
func Amount(weight int64, unit string) string {
	switch unit {
	case unitNanoseconds:
		return words.Duration(time.Duration(weight))
	case unitBytes:
		return words.Size(weight)
	}
	return strconv.FormatInt(weight, 10)
}
