package parse

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// maxDuration leaves room to add any duration to the present in Unix nanoseconds.
const maxDuration = 100 * 365 * 24 * time.Hour

// Duration reads a length of time that is finite and not negative: 30s, 1m30s,
// bare seconds, hh:mm:ss or dd:hh:mm:ss. [Lifetime] also reads "forever".
func Duration(s string) (time.Duration, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	if strings.HasPrefix(text, "-") {
		return 0, fault.Invalid.Errorf("the duration %s is negative; write one like 30s", Quote(s))
	}
	var d time.Duration
	seconds, ok := decimal(text)
	if !ok {
		seconds, ok = clockSeconds(text)
	}
	if ok {
		d = time.Duration(math.Round(min(seconds, 2*maxDuration.Seconds()) * 1e9))
	} else {
		var err error
		if d, err = time.ParseDuration(text); err != nil {
			return 0, fault.Invalid.Errorf("%s is not a duration; write 30s, 1m30s, a number of seconds, hh:mm:ss or dd:hh:mm:ss", Quote(s))
		}
	}
	if d > maxDuration {
		return 0, fault.Invalid.Errorf("the duration %s is more than a century; a bare number counts seconds", Quote(s))
	}
	return d, nil
}

// clockSeconds reads hh:mm:ss or dd:hh:mm:ss. Two parts are refused, since .NET
// reads them as hours and minutes where most people mean minutes and seconds.
func clockSeconds(s string) (total float64, ok bool) {
	parts := strings.SplitN(s, ":", 5)
	if len(parts) != 3 && len(parts) != 4 {
		return 0, false
	}
	units := []float64{24 * 3600, 3600, 60, 1}[4-len(parts):]
	for i, part := range parts {
		v, ok := decimal(part)
		if !ok || i < len(parts)-1 && strings.Contains(part, ".") {
			return 0, false
		}
		total += v * units[i]
	}
	return total, true
}

// Lifetime reads how long something runs: a [Duration] above zero, or "forever",
// for which it returns 0. Running without end must be asked for by name, so a
// zero is an error.
func Lifetime(s string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(s), "forever") {
		return 0, nil
	}
	d, err := Duration(s)
	if err == nil && d == 0 {
		err = fault.Invalid.Errorf("a duration of %s would record nothing; give one like 30s, or forever", Quote(s))
	}
	return d, err
}

// Range reads the parameters that cut a recording, any of which may be empty.
// last is a duration that reaches back from to, or else from end, which is where
// the recording ends. from and to are RFC 3339 times, Unix times, or offsets from
// end such as -30s. Without to, the range stays open, so a live stream goes on.
func Range(last, from, to string, end time.Time) (event.Range, error) {
	var r event.Range
	var err error
	if from != "" {
		if r.From, err = instant(from, end); err != nil {
			return event.Range{}, fault.Invalid.Errorf("from: %w", err)
		}
	}
	if to != "" {
		if r.To, err = instant(to, end); err != nil {
			return event.Range{}, fault.Invalid.Errorf("to: %w", err)
		}
		end = time.Unix(0, r.To)
	}
	if last != "" {
		if from != "" {
			return event.Range{}, fault.Invalid.Errorf("last and from both say where the range begins; give only one")
		}
		d, err := Duration(last)
		if err != nil {
			return event.Range{}, fault.Invalid.Errorf("last: %w", err)
		}
		r.From = bound(end.Add(-d))
	}
	if from != "" && to != "" && r.From > r.To {
		return event.Range{}, fault.Invalid.Errorf("from (%s) is later than to (%s); swap them", Quote(from), Quote(to))
	}
	return r, nil
}

func instant(s string, end time.Time) (int64, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	if text == "NOW" {
		return bound(end), nil
	}
	if ago, ok := strings.CutPrefix(text, "-"); ok {
		d, err := Duration(ago)
		return bound(end.Add(-d)), err
	}
	if t, ok := unixTime(text); ok {
		return bound(t), nil
	}
	if len(text) > len(time.DateOnly) {
		// The date may end in a space, and a query string turns a zone's + into one.
		text = text[:10] + "T" + strings.ReplaceAll(text[11:], " ", "+")
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return 0, fault.Invalid.Errorf("%s is not a time; write 2026-01-02T15:04:05Z, a Unix time, or -30s for that long before the end", Quote(s))
	}
	return bound(t), nil
}

// unixTime tells seconds, milliseconds, microseconds and nanoseconds apart by
// their size. A number too small to be a date is refused: it was meant as something else.
func unixTime(s string) (time.Time, bool) {
	n, err := strconv.ParseInt(s, 10, 64)
	switch {
	case err != nil:
		seconds, ok := decimal(s)
		return time.UnixMicro(int64(math.Round(seconds * 1e6))), ok && seconds >= 1e8 && seconds < 1e11
	case n >= 1e17:
		return time.Unix(0, n), true
	case n >= 1e14:
		return time.UnixMicro(n), true
	case n >= 1e11:
		return time.UnixMilli(n), true
	}
	return time.Unix(n, 0), n >= 1e8 || n == 0
}

// bound returns t in Unix nanoseconds, kept above 0, which a Range takes for no bound.
func bound(t time.Time) int64 {
	switch {
	case t.Before(time.Unix(0, 1)):
		return 1
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}

// Interval reads the argument interval of a provider that reports on a timer. It may be
// from least to an hour, and is usual if the session gave none.
func Interval(provider string, arguments map[string]string, usual, least time.Duration) (time.Duration, error) {
	text, ok := arguments["interval"]
	if !ok {
		return usual, nil
	}
	d, err := Duration(text)
	if err != nil {
		return 0, fault.Invalid.Errorf("%s's interval: %w", provider, err)
	}
	if d < least || d > time.Hour {
		return 0, fault.Invalid.Errorf("%s's interval is %v; give one from %v to 1h, such as interval=1s", provider, d, least)
	}
	return d, nil
}
