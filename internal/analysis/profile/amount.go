package profile

import (
	"fmt"
	"math"
	"strconv"
	"time"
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
		return ShortDuration(time.Duration(weight))
	case unitBytes:
		return scaled(weight, 1024, "B", "KiB", "MiB", "GiB", "TiB")
	}
	return strconv.FormatInt(weight, 10)
}

// ShortDuration writes d to about three digits, in one unit.
func ShortDuration(d time.Duration) string { return scaled(int64(d), 1000, "ns", "µs", "ms", "s") }

// scaled writes n to about three digits. Each unit is step times the one before.
func scaled(n int64, step float64, units ...string) string {
	if n == 0 {
		return "0"
	}
	value, unit := float64(n), 0
	for ; unit < len(units)-1 && math.Abs(value) >= step-0.5; unit++ {
		value /= step
	}
	switch size := math.Abs(value); {
	case unit == 0 || size >= 99.95:
		return fmt.Sprintf("%.0f%s", value, units[unit])
	case size >= 9.995:
		return fmt.Sprintf("%.1f%s", value, units[unit])
	}
	return fmt.Sprintf("%.2f%s", value, units[unit])
}
